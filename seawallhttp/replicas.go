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
	x, err := c.attemptAt(ctx, base, a)
	if x != nil {
		x.leavesBase = relocate(x.resp.Header, x.req.URL, base, c.req.URL.Host)
	}
	return x, err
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

// relocate rewrites the Location that a member gave in answer to sent, so that it
// means the same from the Set's host, where paths have no prefix. It reports whether
// the path lies outside base, and so is still whole.
func relocate(header http.Header, sent, base *url.URL, host string) (outside bool) {
	location, prefix := first(header, "Location"), strings.TrimSuffix(base.EscapedPath(), "/")
	if location == "" || prefix == "" {
		return false
	}
	to, err := url.Parse(location)
	if err != nil || (to.Scheme != "" || to.Host != "") && !strings.EqualFold(to.Host, host) {
		return false
	}
	whole := sent.ResolveReference(to).EscapedPath()
	path, inside := cutPathPrefix(whole, prefix)
	if to.Host == "" && path == "" { // Alone, it would name the same page.
		path, inside = whole, false
	}
	if to.Host == "" && strings.HasPrefix(path, "//") { // Alone, it would name another host.
		path = "/." + path
	}
	to.RawPath = path
	to.Path, _ = url.PathUnescape(path) // It came from EscapedPath.
	header.Set("Location", to.String())
	return !inside
}

// cutPathPrefix takes escaped paths. It cuts whole segments, however they are spelled.
func cutPathPrefix(path, prefix string) (rest string, found bool) {
	segments := strings.Split(path, "/")
	head := strings.Join(segments[:min(strings.Count(prefix, "/")+1, len(segments))], "/")
	got, _ := url.PathUnescape(head)
	if want, _ := url.PathUnescape(prefix); got != want || strings.Count(head, "/") != strings.Count(prefix, "/") {
		return path, false
	}
	return path[len(head):], true
}

// wholeLocationKey holds, in the request of a response, a Location that must get no prefix.
type wholeLocationKey struct{}

func withWholeLocation(req *http.Request, resp *http.Response) *http.Request {
	return req.WithContext(context.WithValue(req.Context(), wholeLocationKey{}, first(resp.Header, "Location")))
}

// hasWholePath reports whether a member redirected a client to req, outside its base URL.
func hasWholePath(req *http.Request) bool {
	from := redirectedFrom(req)
	return from != nil && from.Context().Value(wholeLocationKey{}) == first(req.Response.Header, "Location")
}
