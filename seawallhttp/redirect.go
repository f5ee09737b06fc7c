package seawallhttp

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// redirectedFrom returns the request whose response sent a client to req, or nil.
func redirectedFrom(req *http.Request) *http.Request {
	if req.Response == nil {
		return nil
	}
	return req.Response.Request
}

// followsWrite reports whether a client was redirected to req from a request
// that must not be sent twice.
func followsWrite(req *http.Request) bool {
	for req = redirectedFrom(req); req != nil; req = redirectedFrom(req) {
		if safetyOf(req, marksOf(req)) == atMostOnce {
			return true
		}
	}
	return false
}

// leftItsHost reports whether a redirect on the way to req led away from the host
// that the caller asked for. A redirect back does not undo that, since the other
// host chose its path.
func leftItsHost(req *http.Request) bool {
	var hops []*url.URL
	for ; req != nil && req.Response != nil; req = redirectedFrom(req) {
		hops = append(hops, req.URL)
	}
	return req == nil || slices.ContainsFunc(hops, func(hop *url.URL) bool { return !sharesCredentials(req.URL, hop) })
}

// sharesCredentials is net/http's rule, the same host or a subdomain, except that
// it refuses another port and the loss of TLS too.
func sharesCredentials(from, to *url.URL) bool {
	return isInDomain(to, from.Hostname()) && portOf(from) == portOf(to) && (from.Scheme != "https" || to.Scheme == "https")
}

func isInDomain(u *url.URL, domain string) bool {
	domain, host := strings.ToLower(strings.TrimPrefix(domain, ".")), strings.ToLower(u.Hostname())
	isAddress := strings.ContainsAny(host, ":%") // The zone of an IPv6 address can be any text.
	return host == domain || !isAddress && strings.HasSuffix(host, "."+domain)
}

// portOf is empty for the scheme's own port.
func portOf(u *url.URL) string {
	if port := u.Port(); u.Scheme+port != "http80" && u.Scheme+port != "https443" {
		return port
	}
	return ""
}
