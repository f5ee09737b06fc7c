package seawallhttp_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallhttp"
)

type headerAdder struct{}

func (headerAdder) RoundTrip(req *http.Request) (*http.Response, error) {
	req.Header.Add("Via", "base")
	return &http.Response{StatusCode: http.StatusNoContent, Body: http.NoBody}, nil
}

// Requests may share a header's values, and would then see each other's additions.
func TestBaseThatAddsAHeaderValueLeavesTheCallersArrayAlone(t *testing.T) {
	shared := []string{"caller", "spare"}
	req := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "http://billing.test", http.NoBody)
	req.Header["Via"] = shared[:1]
	resp, err := seawallhttp.NewTransport(headerAdder{}, pipelineOf(t, seawall.Defaults())).RoundTrip(req)
	require.NoError(t, err)
	require.NoError(t, resp.Body.Close())
	assert.Equal(t, []string{"caller", "spare"}, shared)
}
