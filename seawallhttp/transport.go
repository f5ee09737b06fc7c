package seawallhttp

import (
	"cmp"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/replica"
)

// NoTimeout turns off a timeout of a [Transport] that is on by default.
const NoTimeout time.Duration = -1

const defaultStallTimeout = time.Minute

// A Transport is an [http.RoundTripper] that sends requests through a Pipeline.
// Set its fields before its first request; it is then safe for concurrent use.
//
// A request is resent only if the server cannot have handled it, or if it is
// idempotent and its body can be read again. GET, HEAD, OPTIONS, TRACE, PUT and DELETE are
// idempotent, as is a request with an Idempotency-Key or X-Idempotency-Key
// header; [Idempotent] and [AtMostOnce] say otherwise for one request. The base may
// get a request that is not safe to resend without its GetBody, so that net/http
// cannot resend it either; a read that is marked AtMostOnce gets an empty body to
// that end. The proof that a request never left comes from net/http/httptrace, so
// over a base that does not trace, every attempt counts as sent.
//
// Once such a request, or one that relies on its key, may have arrived, no Pipeline
// further out repeats the function that made it, and no fallback answers. They
// hear of it through the request's context.
//
// The Pipeline's timeouts restart whenever an upload moves, and end when the
// response's headers arrive. Its permits are held until the body ends or is
// closed, or the request's context ends.
//
// If the body of a GET is cut or stalls, a read asks for the rest with Range and
// If-Range. The response must have a length, accept ranges, and have a strong ETag
// or, with no ETag, a Last-Modified at least a minute old. A body that net/http
// decompressed, or that declares trailers, is not resumed.
//
// An error's text loses quoted strings, queries, passwords, the request's header
// values of 8 bytes or more, and all after its first line. [errors.As] still
// reaches the original.
type Transport struct {
	// Route picks the Pipeline for a request; see [Pool]. By default, and where
	// it returns nil, that is the one given to [NewTransport].
	Route func(*http.Request) *seawall.Pipeline

	// Replicas gives a host, in lower case and with its port if URLs have one, a
	// set of base URLs such as "https://a.example.com/v1", or of addresses; see
	// [ByAddress]. Each attempt for that host goes to a member, as with [seawall.DoOn].
	// By default there are none.
	Replicas map[string]*replica.Set[string]

	// Prepare runs before each attempt, on a copy of the request that it may
	// change, to sign it or add a token. Its error fails the attempt as unsent.
	// After a redirect to another host its changes are dropped, so that the token
	// does not follow; add any that should in [http.Client.CheckRedirect]. Unlike the
	// base, it always has GetBody, to hash the body with. By default there is none.
	Prepare func(*http.Request) error

	// Classify gets each attempt's response or error, and returns nil for a
	// success, or an error with the marks of package policy. It cannot make an
	// error a success. A request that is not safe to resend is resent only if it adds
	// [policy.Unsent], which promises that the server did nothing. If it reads the
	// body, it must leave another in its place. The default is [Classify].
	Classify func(*http.Response, error) error

	// Hedge turns on hedging, as the Pipeline's Config.Hedge describes it, for reads
	// and for requests marked [Idempotent]. It is off by default.
	Hedge bool

	// ConnectTimeout bounds the wait for a connection, with DNS and TLS.
	// SendTimeout runs from then until the whole request is written, and
	// FirstByteTimeout from then until the response's headers arrive. By default
	// only the Pipeline's timeouts apply, which span all three.
	ConnectTimeout, SendTimeout, FirstByteTimeout time.Duration

	// StallTimeout is how long one read of a response's body may block. The
	// default is one minute; [NoTimeout] is none.
	StallTimeout time.Duration
	// StreamStallTimeout takes its place for server-sent events and upgraded
	// connections. By default there is none.
	StreamStallTimeout time.Duration

	// OmitTimeoutHeader keeps [TimeoutHeader] out of requests. By default it is
	// sent whenever there is a deadline.
	OmitTimeoutHeader bool

	base     http.RoundTripper
	pipeline *seawall.Pipeline
	redialer redialer
}

// NewTransport returns a Transport that makes each attempt with base, or with
// [http.DefaultTransport] if that is nil. p may be nil if Route never returns nil.
func NewTransport(base http.RoundTripper, p *seawall.Pipeline) *Transport {
	return &Transport{base: base, pipeline: p}
}

var errNoURL = policy.Ignore(errors.New("seawallhttp: the request has no URL; make it with http.NewRequestWithContext"))

// RoundTrip implements [http.RoundTripper]. If the last attempt got a response,
// it returns that and a nil error, whatever the status; see [Check]. A refusal, a
// failure with no response, or [ErrOutcomeUnknown] is a [*seawall.Error].
func (t *Transport) RoundTrip(req *http.Request) (*http.Response, error) {
	c := call{transport: t, req: req}
	defer func() {
		if !c.bodyTaken && sendsBody(c.req) {
			c.req.Body.Close()
		}
	}()
	if req.URL == nil {
		return nil, errNoURL
	}
	marks := marksOf(req)
	c.safety, c.timeout = safetyOf(req, marks), marks.Timeout
	keyed := c.safety == safeWithKey
	var write sent.Write
	if keyed {
		var err error
		if write, err = sent.Begin(req.Context()); err != nil {
			return nil, policy.Ignore(err)
		}
	}
	x, err := c.run()
	switch failed, _ := errors.AsType[*seawall.Error](err); {
	case failed == nil:
	case keyed && !failed.MaybeSent:
		write.Undo()
	case keyed || followsWrite(req) || errors.Is(err, ErrOutcomeUnknown):
		err = c.afterWrite(*failed, keyed)
	}
	if x == nil {
		return nil, err
	}

	resp := x.resp
	if err != nil || !c.startDownload(x) {
		resp = x.deliver(req.Context())
	}
	attempts := int(c.attempts.Load())
	if resp.Request = req; err != nil || resp.StatusCode >= http.StatusBadRequest || attempts > 1 || x.leavesBase {
		resp.Request = req.WithContext(&verdict{req.Context(), resp, err, attempts, x.leavesBase})
	}
	return resp, nil
}

// run makes the attempts. An error may come with the response that failed last.
func (c *call) run() (x *exchange, err error) {
	t, ctx := c.transport, c.req.Context()
	opts := [...]seawall.CallOption{seawall.Discard((*exchange).discard), seawall.WithTimeout(c.timeout), seawall.Route(c.req.URL.Path), {}}
	if c.safety == atMostOnce {
		opts[len(opts)-1] = seawall.AtMostOnce()
	}
	p := t.pipeline
	if t.Route != nil {
		p = cmp.Or(t.Route(c.req), p)
	}
	set, hasSet := t.Replicas[c.req.URL.Host]
	if !hasSet && len(t.Replicas) > 0 {
		set, hasSet = t.Replicas[strings.ToLower(c.req.URL.Host)]
	}
	switch {
	case t.Hedge && c.safety == safeToRace && first(c.req.Header, "Upgrade") == "":
		hedged := c.detached()
		if hasSet {
			x, _, err = seawall.HoldHedgedOn(ctx, p, set, hedged.attemptOn, opts[:]...)
		} else {
			x, _, err = seawall.HoldHedged(ctx, p, hedged.attempt, opts[:]...)
		}
		c.attempts.Store(hedged.attempts.Load())
	case hasSet:
		x, _, err = seawall.HoldOn(ctx, p, set, c.attemptOn, opts[:]...)
	default:
		x, _, err = seawall.Hold(ctx, p, c.attempt, opts[:]...)
	}
	return x, err
}

// CloseIdleConnections passes the call on to the base, if that has the method.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.baseOrDefault().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) baseOrDefault() http.RoundTripper { return cmp.Or(t.base, http.DefaultTransport) }
