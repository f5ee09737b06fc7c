package seawallhttp

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall"
)

// attempt is for a request that goes where its URL says.
func (c *call) attempt(ctx context.Context, a *seawall.Attempt) (*exchange, error) {
	return c.attemptAt(ctx, nil, a)
}

// attemptOn makes an attempt at one member. A bad one fails only its own attempts,
// so that the others go on serving.
func (c *call) attemptOn(ctx context.Context, member string, a *seawall.Attempt) (*exchange, error) {
	service := c.req.URL
	if isHostAndPort(member) {
		if _, isPlain := c.transport.baseOrDefault().(*http.Transport); isPlain {
			return nil, c.badMember("is an address; make the transport with NewTransport(seawallhttp.ByAddress(base), p)")
		}
		x, err := c.attemptAt(context.WithValue(ctx, destinationKey{}, destination{service.Host, member}), nil, a)
		if x != nil {
			relocate(x.resp, service, &url.URL{Scheme: service.Scheme, Host: member}, service)
		}
		return x, err
	}
	base, err := url.Parse(member)
	if err != nil || base.Scheme == "" || base.Host == "" || base.User != nil || base.RawQuery != "" {
		return nil, c.badMember("is not a base URL; write it as https://host:port/prefix, with no password or query")
	}
	x, err := c.attemptAt(ctx, base, a)
	if x != nil {
		x.leavesBase = relocate(x.resp, x.req.URL, base, service)
		rescopeCookies(x.resp.Header, base, service)
	}
	return x, err
}

func isHostAndPort(member string) bool {
	if strings.ContainsAny(member, "/@") {
		return false
	}
	host, port, _ := net.SplitHostPort(member)
	_, err := strconv.ParseUint(port, 10, 16)
	return host != "" && err == nil
}

// badMember leaves out the member's text, which may hold a secret.
func (c *call) badMember(problem string) error {
	c.attempts.Add(1)
	return c.unsent(fmt.Errorf("seawallhttp: a member of Replicas[%q] %s", c.req.URL.Host, problem))
}

// rebase points req, which is a copy with a URL of its own, at base.
func rebase(req *http.Request, base *url.URL) {
	u := req.URL
	if req.Host == u.Host { // Otherwise the caller chose it.
		req.Host = ""
	}
	u.Scheme, u.Host = base.Scheme, base.Host
	if redirect := verdictOn(req.Response); redirect != nil && redirect.leavesBase {
		return // Its path is whole.
	}
	if prefix := strings.TrimSuffix(base.Path, "/"); prefix != "" {
		u.Path, u.RawPath = prefix+u.Path, strings.TrimSuffix(base.EscapedPath(), "/")+u.EscapedPath()
	}
}

// relocate rewrites the Location that a member gave in answer to sent, so that it
// means the same from the service's URL, where paths have no prefix. It reports
// whether the path lies outside base, and so is still whole.
func relocate(resp *http.Response, sent, base, service *url.URL) (outside bool) {
	location, prefix := first(resp.Header, "Location"), strings.TrimSuffix(base.EscapedPath(), "/")
	if location == "" {
		return false
	}
	to, err := url.Parse(location)
	if err != nil {
		return false
	}
	target := sent.ResolveReference(to)
	whole := target.EscapedPath()
	path, inside := cutPathPrefix(whole, prefix)
	// Under the member's name, a client would drop its credentials and cookies. But
	// only a client that is redirected can leave out the prefix.
	if to.Host != "" && isSameOrigin(target, base) && (inside || resp.StatusCode/100 == 3) {
		to.Scheme, to.Host = service.Scheme, service.Host
	} else if prefix == "" || (to.Scheme != "" || to.Host != "") && !strings.EqualFold(to.Host, service.Host) {
		return false
	}
	if to.Host == "" && path == "" { // Alone, it would name the same page.
		path, inside = whole, false
	}
	if to.Host == "" && strings.HasPrefix(path, "//") { // Alone, it would name another host.
		path = "/." + path
	}
	to.RawPath = path
	to.Path, _ = url.PathUnescape(path) // It came from EscapedPath.
	resp.Header.Set("Location", to.String())
	return !inside
}

func isSameOrigin(a, b *url.URL) bool {
	return a.Scheme == b.Scheme && strings.EqualFold(a.Hostname(), b.Hostname()) && portOf(a) == portOf(b)
}

// rescopeCookies does for a cookie's Domain and Path what relocate does for a
// Location. It edits the text, to keep attributes that net/http does not know.
func rescopeCookies(header http.Header, base, service *url.URL) {
	prefix := strings.TrimSuffix(base.EscapedPath(), "/")
	for i, cookie := range header["Set-Cookie"] {
		parts := strings.Split(cookie, ";")
		kept := parts[:1]
		for _, attribute := range parts[1:] {
			name, value, _ := strings.Cut(attribute, "=")
			switch name, value = strings.ToLower(strings.TrimSpace(name)), strings.TrimSpace(value); {
			case name == "domain" && isInDomain(base, value) && !isInDomain(service, value):
				continue
			case name == "path" && prefix != "" && strings.HasPrefix(value, "/"):
				if _, isAbove := cutPathPrefix(prefix, strings.TrimSuffix(value, "/")); isAbove {
					attribute = " Path=/"
				} else if path, inside := cutPathPrefix(value, prefix); inside {
					attribute = " Path=" + path
				}
			}
			kept = append(kept, attribute)
		}
		header["Set-Cookie"][i] = strings.Join(kept, ";")
	}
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
