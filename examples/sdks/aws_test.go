package sdks_test

import (
	"context"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/examples/sdks"
	"github.com/seawall-go/seawall/timeout"
)

var slowDown = answering(503, "<Error><Code>SlowDown</Code></Error>")

func storage(t *testing.T, handlers ...http.HandlerFunc) (*s3.Client, *seawall.Pipeline, *fake) {
	f := newFake(t, handlers...)
	cfg, p, err := sdks.GuardAWS(f.base, "s3", aws.Config{
		Region: "eu-west-1", BaseEndpoint: new("http://127.0.0.1:1"),
		Credentials: aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{AccessKeyID: "id", SecretAccessKey: "secret", SessionToken: "token"}, nil
		}),
	})
	require.NoError(t, err)
	return s3.NewFromConfig(cfg), p, f
}

func getObject(t *testing.T, client *s3.Client) error {
	_, err := client.GetObject(t.Context(), &s3.GetObjectInput{Bucket: new("reports"), Key: new("may")})
	return err
}

func putObject(t *testing.T, client *s3.Client) error {
	_, err := client.PutObject(t.Context(), &s3.PutObjectInput{Bucket: new("reports"), Key: new("may"), Body: strings.NewReader("report")})
	return err
}

func TestAWSCallMakesThreeRequests(t *testing.T) {
	for _, call := range []func(*testing.T, *s3.Client) error{getObject, putObject} {
		synctest.Test(t, func(t *testing.T) {
			client, _, f := storage(t, slowDown)
			require.ErrorContains(t, call(t, client), "SlowDown")
			assert.Len(t, f.requests(), 3)
		})
	}
}

func TestPutObjectIsResentWholeAfterAFailureOrOurTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _, f := storage(t, slowDown, hanging, answering(200, ""))
		require.NoError(t, putObject(t, client))
		assert.Equal(t, []string{"report", "report", "report"}, f.requests())
	})
}

func TestAWSKeepsItsOwnErrorsAndOurs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _, _ := storage(t, answering(404, "<Error><Code>NoSuchKey</Code></Error>"), answering(301, "", "Location", "/elsewhere"), hanging)
		assert.ErrorAs(t, getObject(t, client), new(*types.NoSuchKey))
		assert.ErrorContains(t, putObject(t, client), "301")
		assert.ErrorIs(t, getObject(t, client), timeout.ErrExceeded)
	})
}

func TestAWSDoesNotRetryARefusal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, p, f := storage(t, slowDown)
		p.Disable("incident")
		start := time.Now()
		require.ErrorIs(t, putObject(t, client), seawall.ErrDisabled)
		assert.Zero(t, time.Since(start))
		assert.Empty(t, f.requests())
	})
}

func TestAWSFollowsA307AndKeepsItsTokenFromAnotherHost(t *testing.T) {
	for location, token := range map[string]string{"/moved": "token", "http://127.0.0.1:2/moved": ""} {
		synctest.Test(t, func(t *testing.T) {
			client, _, f := storage(t, answering(307, "", "Location", location), func(_ http.ResponseWriter, r *http.Request) {
				assert.Equal(t, "/moved", r.URL.Path)
				assert.Equal(t, token, r.Header.Get("X-Amz-Security-Token"))
			})
			require.NoError(t, getObject(t, client))
			assert.Len(t, f.requests(), 2)
		})
	}
}

func TestAWSLeavesALoopOfRedirects(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, _, _ := storage(t, answering(307, "", "Location", "/again"))
		require.ErrorContains(t, getObject(t, client), "307")
	})
}
