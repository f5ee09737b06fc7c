package sdks

import (
	"net/http"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsretry "github.com/aws/aws-sdk-go-v2/aws/retry"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// GuardAWS returns a copy of awsConfig for the client of one service. The SDK
// retries, and each of its attempts passes through a Pipeline that does not.
func GuardAWS(base http.RoundTripper, service string, awsConfig aws.Config) (aws.Config, *seawall.Pipeline, error) {
	cfg := seawall.Defaults()
	cfg.Retry = nil
	p, err := seawall.New(service, cfg)
	if err != nil {
		return awsConfig, nil, err
	}
	awsConfig.HTTPClient = &http.Client{Transport: seawallhttp.NewTransport(base, p), CheckRedirect: checkRedirect}
	var refusalIsFinal awsretry.IsErrorRetryable = awsretry.IsErrorRetryableFunc(func(err error) aws.Ternary {
		if policy.IsShed(err) {
			return aws.FalseTernary
		}
		return aws.UnknownTernary
	})
	awsConfig.Retryer = func() aws.Retryer {
		return awsretry.NewStandard(func(o *awsretry.StandardOptions) {
			o.Retryables = slices.Insert(o.Retryables, 0, refusalIsFinal)
		})
	}
	return awsConfig, p, nil
}

const mostRedirects = 10

// checkRedirect follows what the SDK's own client would. After a 301 or a 302,
// net/http would turn a PUT into a GET.
func checkRedirect(req *http.Request, via []*http.Request) error {
	status := req.Response.StatusCode
	if status != http.StatusTemporaryRedirect && status != http.StatusPermanentRedirect || len(via) >= mostRedirects {
		return http.ErrUseLastResponse
	}
	if req.URL.Host != via[0].URL.Host {
		req.Header.Del("X-Amz-Security-Token")
	}
	return nil
}
