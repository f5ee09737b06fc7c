package seawallhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/disarm"
	"github.com/seawall-go/seawall/internal/server"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// Middleware returns a function that puts a handler behind p. It panics if p is nil.
//
// A request that p refuses gets a 503, or a 429 from a rate limit, with
// Retry-After and [ShedHeader]. An admitted one runs the handler once, whatever
// p's Retry and Hedge say, and a 5xx or a panic counts as its failure. If the
// handler fails after a call made with its request's context was shed, the
// response carries ShedHeader too. A handler's own 429 counts for nothing, and
// nor does a failure after the request's body broke, or took most of the time to arrive.
//
// The request's context has the earlier of p's deadline and the one that the
// caller sent, until the handler starts to respond; a stream then runs for as long
// as the client stays. A handler that returns after the deadline without having
// responded gets a 504. The passing of the caller's deadline never counts
// against p, so callers in a hurry cannot make it refuse others.
//
// Package context drops a timeout that is later than its parent's deadline. To
// bound a stream, derive its context after the first write or flush.
func Middleware(p *seawall.Pipeline) func(http.Handler) http.Handler {
	if p == nil {
		panic("seawallhttp: Middleware got a nil Pipeline; check the error of seawall.New, or the result of Registry.Get")
	}
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(p, next, w, r) })
	}
}

// A visit is an admitted request's way through the handler.
type visit struct {
	server.Request
	writer  writer
	req     http.Request
	attempt *seawall.Attempt
	timed   *disarm.Context // Set if the handler has a deadline.
	status  int             // Zero until the handler starts to respond.
}

var errRanAlready = policy.NoRetry(errors.New("seawallhttp: the handler has run already"))

func serve(p *seawall.Pipeline, next http.Handler, w http.ResponseWriter, r *http.Request) {
	guarded, caller := server.Begin(r.Context(), timeoutIn(r.Header))
	defer caller.End()
	var v *visit
	_, attempt, err := seawall.Hold(guarded, p, func(ctx context.Context, a *seawall.Attempt) (none struct{}, _ error) {
		if v != nil { // Only a Classify that drops marks leads here.
			return none, errRanAlready
		}
		v = &visit{Request: server.Request{Caller: caller}, attempt: a}
		v.writer = writer{w, v}
		if ctx == guarded {
			return none, v.run(r.Context(), next, r)
		}
		return none, v.run(withValues{r.Context(), ctx}, next, r)
	}, seawall.AtMostOnce(), seawall.OwnDeadline())
	attempt.Release(nil)
	if err != nil && (v == nil || v.status == 0) {
		refuse(w, err)
	}
}

// withValues adds the values that the Pipeline put in its context, such as the mark of a probe.
type withValues struct {
	context.Context
	values context.Context
}

func (c withValues) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.values.Value(key)
}

// run runs the handler, and returns what the Pipeline should make of it.
func (v *visit) run(ctx context.Context, next http.Handler, r *http.Request) error {
	ours, _ := v.attempt.Deadline()
	if deadline, _ := v.Deadline(ours); !deadline.IsZero() {
		timed, cancel := disarm.WithDeadline(ctx, deadline)
		defer cancel()
		ctx, v.timed = timed, timed
	}
	v.req = *r.WithContext(v.Watch(ctx))
	if r.ContentLength != 0 && r.Body != nil {
		body := &feed{ReadCloser: r.Body}
		v.req.Body, v.Upload = body, &body.Upload
	}
	if ctx.Err() == nil {
		v.handle(next, r)
	}

	err, status := v.failure(ctx), server.Failed
	switch {
	case err == nil:
		return nil
	case v.status == http.StatusGatewayTimeout:
		status = server.TimedOut
	case v.status == http.StatusTooManyRequests:
		status = server.TooManyRequests
	}
	return v.Failure(err, status, ours)
}

func (v *visit) handle(next http.Handler, original *http.Request) {
	returned := false
	defer func() {
		// The server removes the files only of the request that it made.
		if form := v.req.MultipartForm; form != nil && form != original.MultipartForm {
			_ = form.RemoveAll()
		}
		// A proxy panics when its client hangs up, which is no fault of the service.
		if left := original.Context().Err(); !returned && left != nil {
			v.attempt.Release(left)
		}
	}()
	next.ServeHTTP(&v.writer, &v.req)
	returned = true
}

func (v *visit) failure(ctx context.Context) error {
	switch {
	case v.status == 0:
		return ctx.Err() // Left alone, net/http would send an empty 200.
	case mayBeShed(v.status) && isShed(v.writer.Header()):
		return policy.Shed(&ResponseError{v.status})
	case isServerFault(v.status), v.status == http.StatusTooManyRequests:
		return &ResponseError{v.status}
	}
	return nil
}

// respond notes that the handler is about to send its status.
func (v *visit) respond(status int) {
	if v.status != 0 {
		return
	}
	v.status = status
	if v.timed != nil {
		v.timed.Disarm()
		v.Responding()
	}
	if mayBeShed(status) && v.SawShed() {
		v.writer.Header().Set(ShedHeader, "1")
	}
	if !isFailure(status) {
		v.attempt.Answered()
	}
}

// refuse answers for a handler that did not. It says nothing of the cause, which
// is the service's own business. In an overload this is the hot path.
func refuse(w http.ResponseWriter, err error) {
	status, header := http.StatusInternalServerError, w.Header()
	values := &[...]string{"text/plain; charset=utf-8", "1", ""} // One allocation for all three.
	switch result := policy.Judge(context.Background(), err); {
	case result.Outcome == policy.Refused:
		status = http.StatusServiceUnavailable
		if open, ok := errors.AsType[*breaker.OpenError](err); ok {
			result.RetryAfter = time.Until(open.NextProbe) // Long past, if there is none.
		} else if errors.Is(err, ratelimit.ErrLimited) {
			status = http.StatusTooManyRequests
		}
		values[2] = strconv.FormatInt(roundUp(result.RetryAfter, time.Second), 10)
		header[ShedHeader], header["Retry-After"] = values[1:2:2], values[2:]
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		status = http.StatusGatewayTimeout
	}
	delete(header, "Content-Length") // The handler may have set it.
	header["Content-Type"] = values[:1:1]
	w.WriteHeader(status)
	_, _ = io.WriteString(w, http.StatusText(status)+"\n")
}
