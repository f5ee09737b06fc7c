package seawallhttp

import (
	"cmp"
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/rpc"
	"github.com/seawall-go/seawall/internal/top/server"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// A call is what the attempts of one request share.
type call struct {
	transport *Transport
	req       *http.Request
	bodyTaken bool // An attempt has the original body, and will close it.
	safety    safety
	timeout   timeout.Config
	rest      *span // What it asks for, if it resumes a download.

	attempts atomic.Int32
	harmless atomic.Int32 // The attempts that are known to have had no effect.
}

// detached is for hedges: a loser may still be reading the request when the
// caller has it back. Each takes its body from GetBody, and so they share nothing.
func (c *call) detached() *call {
	return &call{transport: c.transport, req: c.req.Clone(c.req.Context()), safety: c.safety, bodyTaken: true, rest: c.rest}
}

// An exchange is one attempt, from its request to the end of its response's
// body. Its parts lie side by side so that they cost one allocation.
type exchange struct {
	req      http.Request
	url      url.URL
	timeout  [1]string
	allowed  time.Duration // The time that it had at its start, if it has a deadline.
	progress progress
	resp     *http.Response
	body     body

	source       server.Upload                 // Of the request's body.
	getSmallBody func() (io.ReadCloser, error) // Set if that has no feed.

	host          *hostState
	answersBefore uint32 // Those of host, when the request left.

	leavesBase bool // The response points outside the base URL of its member.
}

var errNoResponse = policy.NoRetry(errors.New("seawallhttp: the base RoundTripper returned neither a response nor an error"))

// attemptAt sends the request to base or, if that is nil, to its own URL.
func (c *call) attemptAt(ctx context.Context, base *url.URL, a *seawall.Attempt) (*exchange, error) {
	c.attempts.Add(1)
	t, x := c.transport, new(exchange)
	x.req = *c.req.WithContext(ctx)
	req := &x.req
	x.url = *req.URL // Many a base changes these two, though it should not.
	req.URL, req.Header = &x.url, c.headerFor(x, a)
	if base != nil {
		rebase(req, base)
	}

	loan, err := c.lendBody(req)
	if err != nil {
		return nil, err
	}
	if t.Prepare != nil {
		if err := t.prepare(req, c.req); err != nil {
			return nil, c.settle(loan, c.unsent(scrub(classifyError(err), req.Header)), true)
		}
	}
	// Only now, so that a token which Prepare fetches is not taken for the request.
	x.req = *req.WithContext(x.progress.watch(req, c, a))
	x.feedBody()

	t.redialer.closeIfDue(x)
	if c.safety == atMostOnce {
		x.resp, err = t.sendOnce(req, &x.progress)
	} else {
		x.resp, err = t.send(req)
	}
	unsent := x.progress.stop()
	if err != nil {
		if x.metSilence(c.req.Context(), err) {
			t.redialer.leave(x)
		}
		unsent = unsent || c.safety == atMostOnce && wasTurnedAway(err)
		if err = scrub(t.classify(nil, err), req.Header); unsent {
			err = c.unsent(err)
		}
		return nil, c.settle(loan, x.excuse(a, err), unsent)
	}
	_ = c.settle(loan, nil, false)
	return c.answered(x, a)
}

func (c *call) unsent(err error) error {
	c.harmless.Add(1)
	return policy.Unsent(err)
}

// answered judges an attempt that got a response.
func (c *call) answered(x *exchange, a *seawall.Attempt) (*exchange, error) {
	t := c.transport
	x.host.answers.Add(1)
	x.body.attempt, x.body.stall = a, t.stallTimeoutFor(x.resp)
	err := t.classify(x.resp, nil)
	if err == nil && c.rest != nil {
		if err = c.rest.accept(x.resp); err != nil {
			x.resp.Body.Close() // It may be the whole resource.
			return nil, err
		}
	}
	if err == nil {
		return x, nil
	}
	if x.mayFindBetterServer(err) {
		t.redialer.leave(x)
	}
	if unknown := c.unknownOutcome(x); unknown != nil {
		x.discard()
		return nil, unknown
	}
	if x.resp.StatusCode/100 == 4 || policy.Judge(context.Background(), err).Unsent {
		c.harmless.Add(1)
	}
	if a.Keep(); !canRewind(c.req) {
		err = policy.NoRetry(err) // Even if Classify says Unsent: the body is gone.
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
	delete(header, TimeoutHeader)
	if deadline, ok := a.Deadline(); ok {
		if x.allowed = time.Until(deadline); !c.transport.OmitTimeoutHeader {
			x.timeout[0] = rpc.RoundUp(x.allowed, time.Millisecond)
			header[TimeoutHeader] = x.timeout[:]
		}
	}
	return header
}

// prepare closes the body if the request will go no further, as the base would have.
func (t *Transport) prepare(req, original *http.Request) error {
	shown := req
	if !leftItsHost(original) {
		req.Header = req.Header.Clone()
	} else if shown = req.Clone(req.Context()); req.Body != nil { // Prepare may refuse it, but not change or read it.
		shown.Body = http.NoBody
	}
	err := t.Prepare(shown)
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
		if errors.Is(cause, errReplay) || errors.Is(err, context.Canceled) && errors.Is(cause, context.DeadlineExceeded) {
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

func (t *Transport) stallTimeoutFor(resp *http.Response) limit {
	const events = "text/event-stream"
	kind := first(resp.Header, "Content-Type")
	if resp.StatusCode == http.StatusSwitchingProtocols || len(kind) >= len(events) && strings.EqualFold(kind[:len(events)], events) {
		return limit{"StreamStallTimeout", max(t.StreamStallTimeout, 0)}
	}
	return limit{"StallTimeout", max(cmp.Or(t.StallTimeout, defaultStallTimeout), 0)}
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
	case !x.isEmpty():
		b.start(caller)
		resp.Body = b
	case x.mayHaveTrailers():
		b.start(caller)
		return withTrailersToCome(resp, b)
	default: // Callers often leave an empty body unclosed.
		b.Close()
		resp.Body = http.NoBody
	}
	return resp
}

// HTTP/2 can send trailers that it did not declare. For a stream that has ended,
// net/http gives a body of a type that holds nothing.
func (x *exchange) mayHaveTrailers() bool {
	return x.resp.ProtoMajor >= 2 && reflect.TypeOf(x.resp.Body).Size() > 0
}

func (x *exchange) isEmpty() bool {
	resp := x.resp
	return resp.Body == http.NoBody || x.req.Method == http.MethodHead ||
		resp.StatusCode == http.StatusNoContent || resp.StatusCode == http.StatusNotModified ||
		resp.ContentLength == 0 && first(resp.Header, "Content-Length") == "0" && len(resp.Trailer) == 0
}
