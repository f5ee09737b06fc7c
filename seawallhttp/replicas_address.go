package seawallhttp

import (
	"cmp"
	"crypto/tls"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// ByAddress returns a base for [NewTransport] that can reach a member of
// Transport.Replicas which is an address, "ip:port", as [replica.FollowDNS] gives.
// The request keeps its URL and Host, and the certificate must be valid for the
// URL's name. Other requests, and those for which base has a proxy, go through base
// as they are. Put any other RoundTripper around it, not inside it.
//
// A nil base is [http.DefaultTransport].
func ByAddress(base *http.Transport) http.RoundTripper {
	if base == nil {
		base, _ = http.DefaultTransport.(*http.Transport)
	}
	if base == nil { // The program has replaced it.
		base = &http.Transport{Proxy: http.ProxyFromEnvironment}
	}
	return &byAddress{base: base}
}

type byAddress struct {
	base *http.Transport
	// net/http takes the name for TLS from the URL or from the Transport, and pools
	// connections by the URL. So each key of Replicas has a copy of base.
	named sync.Map
}

// A destination is the member for an attempt's requests to host.
type destination struct{ host, address string }

type destinationKey struct{}

func (b *byAddress) RoundTrip(req *http.Request) (*http.Response, error) {
	to, ok := req.Context().Value(destinationKey{}).(destination)
	if !ok || to.host != req.URL.Host || b.hasProxy(req) {
		return b.base.RoundTrip(req)
	}
	sent, u := *req, *req.URL
	sent.URL, sent.Host, u.Host = &u, cmp.Or(req.Host, u.Host), to.address
	return b.baseFor(strings.ToLower(req.URL.Hostname())).RoundTrip(&sent)
}

func (b *byAddress) hasProxy(req *http.Request) bool {
	if b.base.Proxy == nil {
		return false
	}
	proxy, err := b.base.Proxy(req)
	return proxy != nil || err != nil
}

func (b *byAddress) baseFor(name string) *http.Transport {
	named, ok := b.named.Load(name)
	if !ok {
		base := b.base.Clone()
		base.Proxy = nil
		base.TLSClientConfig = cmp.Or(base.TLSClientConfig, new(tls.Config))
		base.TLSClientConfig.ServerName = cmp.Or(base.TLSClientConfig.ServerName, name)
		// A TLSClientConfig turns HTTP/2 off, even one that offers it.
		base.ForceAttemptHTTP2 = base.ForceAttemptHTTP2 || slices.Contains(base.TLSClientConfig.NextProtos, "h2")
		named, _ = b.named.LoadOrStore(name, base)
	}
	return named.(*http.Transport)
}

func (b *byAddress) CloseIdleConnections() {
	b.base.CloseIdleConnections()
	for _, named := range b.named.Range {
		named.(*http.Transport).CloseIdleConnections()
	}
}
