package seawallhttp

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
)

// replicasFor returns the set that serves req's host, if there is one.
func (t *Transport) replicasFor(req *http.Request) (_ *replica.Set[string], found bool) {
	if len(t.Replicas) == 0 {
		return nil, false
	}
	set, found := t.Replicas[req.URL.Host]
	if !found {
		set, found = t.Replicas[strings.ToLower(req.URL.Host)]
	}
	return set, found
}

// attempt is for a request that goes where its URL says.
func (c *call) attempt(ctx context.Context, a *seawall.Attempt) (*exchange, error) {
	return c.attemptAt(ctx, nil, a)
}

// attemptOn makes an attempt at one member. A bad URL is that member's failure,
// so that the others go on serving.
func (c *call) attemptOn(ctx context.Context, member string, a *seawall.Attempt) (*exchange, error) {
	base, err := url.Parse(member)
	if err != nil || base.Scheme == "" || base.Host == "" || base.User != nil || base.RawQuery != "" {
		c.attempts.Add(1)
		// The text of the URL may hold a secret.
		return nil, c.unsent(fmt.Errorf("seawallhttp: a member of Replicas[%q] is not a base URL; write it as https://host:port/prefix, with no password or query", c.req.URL.Host))
	}
	return c.attemptAt(ctx, base, a)
}

// rebase points req, which is a copy with a URL of its own, at base.
func rebase(req *http.Request, base *url.URL) {
	u := req.URL
	if req.Host == u.Host { // Otherwise the caller chose it.
		req.Host = ""
	}
	u.Scheme, u.Host = base.Scheme, base.Host
	if prefix := strings.TrimSuffix(base.Path, "/"); prefix != "" && !hasWholePath(req) {
		u.Path, u.RawPath = prefix+u.Path, strings.TrimSuffix(base.EscapedPath(), "/")+u.EscapedPath()
	}
}

// hasWholePath reports whether req's path came from a redirect, and so has the prefix already.
func hasWholePath(req *http.Request) bool {
	for ; req != nil && req.Response != nil; req = redirectedFrom(req) {
		if to, err := url.Parse(first(req.Response.Header, "Location")); err == nil && strings.HasPrefix(to.Path, "/") {
			return true
		}
	}
	return false
}
