package seawallhttp

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// A call is what the attempts of one request share.
type call struct {
	transport *Transport
	req       *http.Request
	upload    upload
	once      bool // It must not be sent twice.
}

// detached is for hedges: a loser may still be reading the request when the
// caller has it back.
func (c call) detached() *call {
	c.req = c.req.Clone(c.req.Context())
	c.upload.unused = nil // Each takes a copy from GetBody, and so they share nothing.
	return &c
}

// An exchange is one attempt, from its request to the end of its response's
// body. Its parts lie side by side so that they cost one allocation.
type exchange struct {
	req      http.Request
	url      url.URL
	timeout  [1]string
	progress progress
	resp     *http.Response
	body     body
}

var errNoResponse = policy.NoRetry(errors.New("seawallhttp: the base RoundTripper returned neither a response nor an error"))

func (c *call) attempt(ctx context.Context, a *seawall.Attempt) (*exchange, error) {
	t, x := c.transport, new(exchange)
	x.req = *c.req.WithContext(x.progress.watch(ctx, t, a, c.once))
	req := &x.req
	x.url = *req.URL // Many a base changes these two, though it should not.
	req.URL, req.Header = &x.url, c.headerFor(x, a)

	loan, err := c.upload.lend(req)
	if err != nil {
		return nil, err
	}
	if err := t.prepare(req); err != nil {
		return nil, c.upload.settle(loan, policy.Unsent(scrub(err, req.Header)), true)
	}

	var resp *http.Response
	if c.once {
		resp, err = t.sendOnce(req, a)
	} else {
		resp, err = t.send(req)
	}
	unsent := x.progress.stop()
	if err != nil {
		err = scrub(t.classify(nil, err), req.Header)
		if unsent {
			err = policy.Unsent(err)
		}
		if loan != nil {
			loan.body.excuse(a, err)
		}
		return nil, c.upload.settle(loan, err, unsent)
	}
	_ = c.upload.settle(loan, nil, false)

	x.resp, x.body.attempt, x.body.stall = resp, a, t.stallTimeoutFor(resp)
	if err = t.classify(resp, nil); err != nil {
		a.Keep()
	}
	return x, err
}

// headerFor copies the request's header, and adds the time that a has left.
func (c *call) headerFor(x *exchange, a *seawall.Attempt) http.Header {
	header := maps.Clone(c.req.Header)
	if header == nil {
		header = http.Header{}
	}
	for key, values := range header {
		if cap(values) > len(values) {
			header[key] = slices.Clip(values) // So that Add cannot write to the caller's.
		}
	}
	// A timeout that a proxy copied was meant for the proxy. Sent on, it would let
	// any client make the dependency give up early, and so seem to fail.
	delete(header, envoyTimeoutHeader)
	if deadline, ok := a.Deadline(); ok && !c.transport.OmitTimeoutHeader {
		x.timeout[0] = formatTimeout(time.Until(deadline))
		header[TimeoutHeader] = x.timeout[:]
	} else {
		delete(header, TimeoutHeader)
	}
	return header
}

// prepare closes the body if the request will go no further, as the base would have.
func (t *Transport) prepare(req *http.Request) error {
	if t.Prepare == nil {
		return nil
	}
	req.Header = req.Header.Clone()
	err := t.Prepare(req)
	if err != nil && req.Body != nil {
		req.Body.Close()
	}
	return err
}

func (t *Transport) send(req *http.Request) (*http.Response, error) {
	resp, err := t.baseOrDefault().RoundTrip(req)
	cause := context.Cause(req.Context())
	switch {
	case err != nil:
		if errors.Is(err, context.Canceled) && (errors.Is(cause, context.DeadlineExceeded) || errors.Is(cause, errReplay)) {
			err = cause // HTTP/2 reports every cause as a cancellation.
		}
		return nil, err
	case resp == nil:
		return nil, errNoResponse
	case resp.Body == nil:
		resp.Body = http.NoBody
	}
	// A response that raced our timeout cannot be read, and may be no more than
	// the empty 200 of a handler that saw us leave.
	if errors.Is(cause, timeout.ErrExceeded) {
		resp.Body.Close()
		return nil, cause
	}
	return resp, nil
}

func (t *Transport) classify(resp *http.Response, err error) error {
	if t.Classify == nil {
		return Classify(resp, err)
	}
	if marked := t.Classify(resp, err); marked != nil {
		return marked
	}
	return err
}

func (t *Transport) stallTimeoutFor(resp *http.Response) time.Duration {
	const events = "text/event-stream"
	kind := first(resp.Header, "Content-Type")
	switch {
	case resp.StatusCode == http.StatusSwitchingProtocols, len(kind) >= len(events) && strings.EqualFold(kind[:len(events)], events):
		return t.StreamStallTimeout
	case t.StallTimeout == 0:
		return defaultStallTimeout
	}
	return t.StallTimeout
}

// discard releases a response that the caller will not get.
func (x *exchange) discard() { discard(x.resp, x.body.interrupt) }

// deliver ties the attempt's permits to the response's body.
func (x *exchange) deliver(caller context.Context) *http.Response {
	resp, b := x.resp, &x.body
	b.source = resp.Body
	switch conn, writable := resp.Body.(io.Writer); {
	case writable && resp.StatusCode == http.StatusSwitchingProtocols:
		b.upgraded = true
		b.start(caller)
		resp.Body = upgradedBody{b, conn}
	case x.isEmpty(): // Callers often leave such a body unclosed.
		b.Close()
		resp.Body = http.NoBody
	default:
		b.start(caller)
		resp.Body = b
	}
	return resp
}

func (x *exchange) isEmpty() bool {
	resp := x.resp
	return resp.Body == http.NoBody || x.req.Method == http.MethodHead ||
		resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified ||
		resp.ContentLength == 0 && first(resp.Header, "Content-Length") == "0" && len(resp.Trailer) == 0
}
