package seawall

import (
	"context"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// An Attempt is one run of the function given to [Hold], and then the caller's
// claim on that run's permits. Its methods are safe for concurrent use.
type Attempt struct {
	caller   context.Context
	cancel   context.CancelCauseFunc
	timer    *time.Timer
	deadline time.Time
	number   int

	mu       sync.Mutex
	held     permits
	latency  time.Duration // Zero until answered.
	kept     bool
	released bool
	finished bool               // Its context has ended.
	after    func()             // Takes the place of the timeouts; see After.
	endRace  context.CancelFunc // Set if the attempt was hedged.
}

// holdOnce is admit and attempt for a function whose work outlives it.
func holdOnce[T any](ctx context.Context, c *terms, now clock.Instant, mayWait bool, number func() int, fn func(context.Context, *Attempt) (T, error)) (ans answer[T]) {
	var t try
	if !c.admit(ctx, &t, now, mayWait) {
		return answer[T]{verdict: t.verdict}
	}
	a := &Attempt{caller: ctx, held: t.permits, number: number()}
	deadline := c.attemptDeadline(t.start)
	a.held.allow(deadline)
	attemptCtx := a.start(c, deadline)

	t.result.Outcome = policy.Panicked
	defer func() {
		if ans.attempt == nil {
			defer a.finish()
			a.end(t.result)
		}
	}()
	var value T
	err := c.inject(attemptCtx)
	if err == nil {
		value, err = fn(attemptCtx, a)
	}
	if err == nil {
		a.Answered()
		return answer[T]{verdict{ran: true}, value, a}
	}

	c.judge(ctx, &t, a.explain(c, deadline, err), deadline)
	if !a.isKept() {
		return answer[T]{verdict: t.verdict}
	}
	a.end(t.result)
	return answer[T]{t.verdict, value, a}
}

func (a *Attempt) start(c *terms, deadline clock.Instant) (ctx context.Context) {
	if deadline != clock.Never {
		a.deadline = c.deadlines.Time(deadline)
	}
	if c.ownDeadline {
		a.cancel = func(error) {}
		return a.caller
	}
	ctx, a.cancel = context.WithCancelCause(a.caller)
	if c.deadlines.Ours(deadline) {
		a.timer = time.AfterFunc(deadline.Sub(a.held.start), a.expire)
	}
	return ctx
}

// expire does nothing once the timeouts have ended, so the timer is stopped only
// once, at the finish.
func (a *Attempt) expire() {
	a.mu.Lock()
	after, inForce := a.after, a.latency == 0 && !a.released
	a.mu.Unlock()
	if after != nil {
		after()
	} else if inForce {
		a.cancel(timeout.ErrExceeded)
	}
}

// After an answer our deadline no longer applies, so it explains nothing.
func (a *Attempt) explain(c *terms, deadline clock.Instant, err error) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latency > 0 {
		return err
	}
	// Our timer cancels, but a timeout must not pass for the caller's cancelling.
	if err == context.Canceled && a.caller.Err() == nil && clock.Now() >= deadline { //nolint:errorlint // A wrapped one says more.
		err = timeout.ErrExceeded
	}
	return c.deadlines.Explain(deadline, err)
}

// Number returns the attempt's number, counted from 1.
func (a *Attempt) Number() int { return a.number }

// Deadline returns when the dependency must have begun to answer: the earliest
// of the caller's, the total and the attempt deadline. It is false for none.
func (a *Attempt) Deadline() (time.Time, bool) { return a.deadline, !a.deadline.IsZero() }

// Answered says that a good answer has begun. The timeouts end, the latency is
// taken, and a probe counts as passed. Returning nil does the same, so call it
// only if the function goes on to do the lasting work itself.
func (a *Attempt) Answered() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.latency > 0 || a.released {
		return
	}
	a.latency = clock.Latency(a.held.start)
	a.held.answered(a.latency)
}

// Keep says that the value which the function is about to return with an error
// is of use all the same, as a 500 response is. If no retry follows, Hold returns
// it and the Attempt beside the error; otherwise it is released, see [Discard].
func (a *Attempt) Keep() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.kept = true
}

func (a *Attempt) isKept() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.kept
}

// Cancel ends the attempt's context with the given cause, for a timeout of your
// own. It releases nothing.
func (a *Attempt) Cancel(cause error) { a.cancel(cause) }

// After calls f on another goroutine after d, unless Release or another After
// comes first. It is for a limit of your own on the lasting work, and borrows
// the timer of the timeouts, so call it only once Hold has returned.
func (a *Attempt) After(d time.Duration, f func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch a.after = f; {
	case a.finished:
	case a.timer == nil:
		a.timer = time.AfterFunc(d, a.expire)
	default:
		a.timer.Reset(d)
	}
}

// Release reports how the work ended, gives the permits back, and ends the
// attempt's context. Only the first call counts, and a nil Attempt does nothing.
func (a *Attempt) Release(err error) {
	if a == nil {
		return
	}
	defer a.finish()
	result := policy.Result{Outcome: policy.Panicked} // Classify may.
	defer func() { a.end(result) }()
	if err != nil {
		err = a.held.plan.classified(err)
	}
	result = policy.Judge(a.caller, err)
}

// finish ends the attempt's contexts and timer.
func (a *Attempt) finish() {
	a.cancel(nil)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.timer != nil {
		a.timer.Stop()
	}
	if a.finished = true; a.endRace != nil {
		a.endRace()
	}
}

// winRace hands over the race's context. The work may have released itself already.
func (a *Attempt) winRace(end context.CancelFunc) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.endRace = end; a.finished {
		end()
	}
}

// end gives the permits back, once.
func (a *Attempt) end(result policy.Result) {
	a.mu.Lock()
	released := a.released
	a.released = true
	if a.latency > 0 {
		result.Latency = a.latency
	}
	a.mu.Unlock()
	if !released {
		a.held.release(&result)
	}
}
