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
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// Middleware returns a function that puts a handler behind p. It panics if p is nil.
//
// A request that p refuses gets a 503, or a 429 from a rate limit, with
// Retry-After and [ShedHeader]. An admitted one runs the handler once, whatever
// p's Retry and Hedge say, and a 5xx or a panic counts as its failure. If the
// handler fails after a call made with its request's context was shed, the
// response carries ShedHeader too. A failure does not count against p if the
// request's body broke, or took most of the time to arrive.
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

// A hurry is the deadline that a caller sent. To the Pipeline its passing is the
// caller leaving, which counts for nothing, and not a timeout, which might.
type hurry struct {
	deadline time.Time
	leave    context.CancelFunc // Nil if the caller sent none.
	leaving  *time.Timer
}

// A visit is an admitted request's passage through the handler.
type visit struct {
	hurry
	writer  writer
	req     http.Request
	watch   policy.ShedWatch
	attempt *seawall.Attempt
	timed   *disarm.Context // Set if the handler has a deadline.
	status  int             // Zero until the handler starts to respond.
}

var errRanAlready = policy.NoRetry(errors.New("seawallhttp: the handler has run already"))

func serve(p *seawall.Pipeline, next http.Handler, w http.ResponseWriter, r *http.Request) {
	var h hurry
	caller := r.Context()
	if limit := timeoutIn(r.Header); limit > 0 {
		caller, h.leave = context.WithCancel(caller)
		defer h.leave()
		h.deadline, h.leaving = time.Now().Add(limit), time.AfterFunc(limit, h.leave)
		defer h.leaving.Stop()
	}
	var v *visit
	_, attempt, err := seawall.Hold(caller, p, func(_ context.Context, a *seawall.Attempt) (none struct{}, _ error) {
		if v != nil { // Only a Classify that drops marks leads here.
			return none, errRanAlready
		}
		v = &visit{hurry: h, attempt: a}
		v.writer = writer{w, v}
		return none, v.run(next, r)
	}, seawall.AtMostOnce(), seawall.OwnDeadline())
	attempt.Release(nil)
	if err != nil && (v == nil || v.status == 0) {
		refuse(w, err)
	}
}

// run runs the handler, and returns what the Pipeline should make of it.
func (v *visit) run(next http.Handler, r *http.Request) error {
	ctx := r.Context()
	deadline, limited := v.attempt.Deadline()
	hurried := v.leave != nil && (!limited || v.deadline.Before(deadline))
	if hurried {
		deadline = v.deadline
	}
	if limited || hurried {
		timed, cancel := disarm.WithDeadline(ctx, deadline)
		defer cancel()
		ctx, v.timed = timed, timed
	}
	v.watch.Context = ctx
	v.req = *r.WithContext(&v.watch)
	var upload *feed
	if r.ContentLength != 0 && r.Body != nil {
		upload = &feed{ReadCloser: r.Body}
		v.req.Body = upload
	}
	if ctx.Err() == nil {
		v.handle(next, r)
	}

	err := v.failure(ctx)
	switch {
	case err == nil:
	case hurried && (v.status == http.StatusGatewayTimeout || time.Until(deadline) <= 0):
		v.leave()
	case upload != nil:
		upload.excuse(v.attempt, err)
	}
	return policy.NoRetry(err)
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
	case isServerFault(v.status):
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
	}
	if v.leaving != nil {
		v.leaving.Stop()
	}
	if mayBeShed(status) && v.watch.Seen() {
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
