package interop_test

import (
	"io"
	"log"
	"net/http/httputil"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/seawallhttp"
)

func TestThroughAReverseProxyThatUsesBothAdapters(t *testing.T) {
	t.Parallel()
	b, inbound, outbound := newBackend(t), newPipeline(t), newPipeline(t)
	target, err := url.Parse(b.url)
	require.NoError(t, err)
	proxy := serve(t, seawallhttp.Middleware(inbound)(&httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: newTransport(t, outbound),
		ErrorLog:  log.New(io.Discard, "", 0),
	}))
	b.exercise(t, proxy, inbound, outbound)
}
