package seawallhttp

import (
	"cmp"
	"errors"
	"net/http"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/sent"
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
// cannot resend it either.
//
// The Pipeline's timeouts restart whenever an upload moves, and end when the
// response's headers arrive. Its permits are held until the body ends or is
// closed, or the request's context ends.
type Transport struct {
	// Route picks the Pipeline for a request; see [Pool]. By default, and where
	// it returns nil, that is the one given to [NewTransport].
	Route func(*http.Request) *seawall.Pipeline

	// Replicas gives a host, in lower case and with its port if URLs have one, a
	// set of base URLs such as "https://10.0.0.1:8443/v1". Each attempt for that host
	// goes to a member, as with [seawall.DoOn]. By default there are none.
	Replicas map[string]*replica.Set[string]

	// Prepare runs before each attempt, on a copy of the request that it may
	// change, to sign it or add a token. Its error fails the attempt as unsent.
	// After a redirect to another host its changes are dropped, so that the token
	// does not follow. By default there is none.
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
	c := call{transport: t, req: req, upload: uploadOf(req)}
	defer c.upload.closeIfUnused()
	if req.URL == nil {
		return nil, errNoURL
	}
	marks := marksOf(req)
	c.once = !marks.mayResend(req) || !c.upload.canRewind()
	opts := [...]seawall.CallOption{seawall.Discard((*exchange).discard), seawall.WithTimeout(marks.Timeout), {}}
	if c.once {
		opts[2] = seawall.AtMostOnce()
	}

	var x *exchange
	var err error
	var attempts int32
	set, hasSet := t.replicasFor(req)
	if p := t.pipelineFor(req); t.Hedge && !c.once && marks.mayHedge(req) {
		hedged := c.detached()
		if hasSet {
			x, _, err = seawall.HoldHedgedOn(req.Context(), p, set, hedged.attemptOn, opts[:]...)
		} else {
			x, _, err = seawall.HoldHedged(req.Context(), p, hedged.attempt, opts[:]...)
		}
		attempts = hedged.attempts.Load()
	} else {
		if hasSet {
			x, _, err = seawall.HoldOn(req.Context(), p, set, c.attemptOn, opts[:]...)
		} else {
			x, _, err = seawall.Hold(req.Context(), p, c.attempt, opts[:]...)
		}
		attempts = c.attempts.Load()
	}
	redirected := followsWrite(req)
	if err != nil && (redirected || c.once && x == nil && mayHaveArrived(err) || attempts > 0 && errors.Is(err, ErrOutcomeUnknown)) {
		err = afterWrite(err)
	} else if err != nil && marks.reliesOnKey(req) {
		err = keptToOneProvider(err)
	}
	if x == nil {
		return nil, err
	}
	if c.once || redirected {
		x.body.write = req.Context()
	}
	resp := x.deliver(req.Context())
	if x.leavesBase {
		req = withWholeLocation(req, resp)
	}
	if resp.Request = req; err != nil || resp.StatusCode >= http.StatusBadRequest || attempts > 1 {
		resp.Request = req.WithContext(&verdict{req.Context(), resp, err, int(attempts)})
	}
	return resp, nil
}

// keptToOneProvider stops a failover of a write that may have arrived, since
// another provider never saw its idempotency key. Retries here are still safe.
func keptToOneProvider(err error) error {
	failed, ok := errors.AsType[*seawall.Error](err)
	if !ok || !failed.MaybeSent {
		return err
	}
	kept := *failed // Observers have the original.
	kept.AtMostOnce = true
	return &kept
}

// afterWrite makes err the failure of a write that may have taken effect.
// Otherwise a Pipeline further out would repeat the write, or fail it over.
func afterWrite(err error) error {
	failed, ok := errors.AsType[*seawall.Error](err)
	if !ok {
		return err
	}
	whole := *failed // Observers have the original.
	whole.AtMostOnce, whole.MaybeSent = true, true
	if whole.Err != nil {
		whole.Err = sent.MarkInWords(whole.Err)
	} else {
		whole.Reason = sent.MarkInWords(whole.Reason)
	}
	return &whole
}

func mayHaveArrived(err error) bool {
	failed, ok := errors.AsType[*seawall.Error](err)
	return ok && failed.MaybeSent && !isCallersFault(err)
}

// CloseIdleConnections passes the call on to the base, if that has the method.
func (t *Transport) CloseIdleConnections() {
	if base, ok := t.baseOrDefault().(interface{ CloseIdleConnections() }); ok {
		base.CloseIdleConnections()
	}
}

func (t *Transport) baseOrDefault() http.RoundTripper {
	if t.base == nil {
		return http.DefaultTransport
	}
	return t.base
}

func (t *Transport) pipelineFor(req *http.Request) *seawall.Pipeline {
	if t.Route == nil {
		return t.pipeline
	}
	return cmp.Or(t.Route(req), t.pipeline)
}
