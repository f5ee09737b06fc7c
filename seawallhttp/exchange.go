package seawallhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

// A call is what the attempts of one request share.
type call struct {
	transport *Transport
	req       *http.Request
	upload    *upload // Nil without a body.
	once      bool    // It must not be sent twice.
}

// copy is for hedges, which outlive RoundTrip. Other calls then stay on the stack.
func (c call) copy() *call { return &c }

// An exchange is one attempt, from its request to the end of its response's
// body. Its parts lie side by side so that they cost one allocation.
type exchange struct {
	req     http.Request
	url     url.URL
	timeout [1]string
	resp    *http.Response
	body    body
}

var errNoResponse = policy.NoRetry(errors.New("seawallhttp: the base RoundTripper returned neither a response nor an error"))

func (c *call) attempt(ctx context.Context, a *seawall.Attempt) (*exchange, error) {
	t := c.transport
	x := &exchange{req: *c.req.WithContext(ctx), url: *c.req.URL}
	req := &x.req
	req.URL, req.Header = &x.url, c.headerFor(x, a)

	loan, err := c.upload.lend(req)
	if err != nil {
		return nil, err
	}
	if err := t.prepare(req); err != nil {
		return nil, loan.settle(policy.Unsent(scrub(err, req.Header)), true)
	}
	if c.once {
		forbidReplay(req)
	}
	var progress *progress
	if c.once || t.ConnectTimeout > 0 || t.SendTimeout > 0 || t.FirstByteTimeout > 0 {
		progress = watchProgress(req, t, a)
	}

	resp, err := t.baseOrDefault().RoundTrip(req)
	unsent := progress.stop()
	if err == nil && resp == nil {
		err = errNoResponse
	}
	if err != nil {
		err = scrub(t.classify(nil, withCause(ctx, err)), req.Header)
		if unsent {
			err = policy.Unsent(err)
		}
		return nil, loan.settle(err, unsent)
	}
	_ = loan.settle(nil, false)

	if resp.Body == nil {
		resp.Body = http.NoBody
	}
	x.resp, x.body.attempt, x.body.stall = resp, a, t.stallTimeoutFor(resp)
	if err = t.classify(resp, nil); err != nil {
		a.Keep()
	}
	return x, err
}

// headerFor copies the request's header, and adds the time that a has left.
func (c *call) headerFor(x *exchange, a *seawall.Attempt) http.Header {
	header := make(http.Header, len(c.req.Header)+1)
	for key, values := range c.req.Header {
		header[key] = slices.Clip(values) // So that Add cannot write to the caller's.
	}
	if deadline, ok := a.Deadline(); ok && !c.transport.OmitTimeoutHeader {
		left := time.Until(deadline)
		if forwarded := parseTimeout(first(c.req.Header, TimeoutHeader)); forwarded > 0 {
			left = min(left, forwarded)
		}
		x.timeout[0] = formatTimeout(left)
		header[TimeoutHeader] = x.timeout[:]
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

// forbidReplay stops net/http from resending, by itself, a request that it takes
// to be idempotent. It does so only if it can rewind the body, or there is none.
func forbidReplay(req *http.Request) {
	if _, keyed := idempotencyKey(req); !keyed && !onlyReads(req) {
		return
	}
	req.GetBody = nil
	if req.Body == nil || req.Body == http.NoBody {
		req.Body = io.NopCloser(http.NoBody)
	}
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

// withCause undoes HTTP/2's habit of reporting a timeout as a cancellation.
func withCause(ctx context.Context, err error) error {
	if cause := context.Cause(ctx); errors.Is(cause, context.DeadlineExceeded) && errors.Is(err, context.Canceled) {
		return cause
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
		b.upgraded = true // It outlives the context, as it does in net/http.
		resp.Body = upgradedBody{b, conn}
	case x.isEmpty(): // Callers often leave such a body unclosed.
		b.Close()
		resp.Body = http.NoBody
	default:
		b.endWith(caller)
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
