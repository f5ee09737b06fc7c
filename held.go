package seawall

import (
	"context"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// An Attempt is one run of the function given to [Hold], and then the caller's
// claim on that run's permits. Its methods are safe for concurrent use. The zero
// Attempt holds nothing, which suits a test of such a function.
type Attempt struct {
	attemptHandle
	cancel   context.CancelCauseFunc // Nil with OwnDeadline, unless it is hedged.
	timer    *time.Timer
	deadline time.Time
	latest   deadline.Deadline

	mu       sync.Mutex
	claim    claim         // A copy, which owns the permits.
	latency  time.Duration // Of its answer, if that was timed.
	answered bool
	kept     bool
	released bool
	finished bool        // Its context has ended.
	after    steps.Waker // Takes the place of the timeouts; see steps.Attempt.
}

// hold makes a's Attempt. It returns a context that a timer ends, because a timer
// can be stopped when the dependency answers and a deadline cannot.
func (c *call) hold(a *attempt) context.Context {
	held, ctx := new(Attempt), a.ctx
	steps.Bind(&held.attemptHandle, steps.Attempt(attemptSteps{held}))
	held.claim = a.claim
	held.latest, a.held = c.deadlines.Latest, held
	if a.deadline.At != clock.Never {
		held.deadline = c.deadlines.Time(a.deadline)
	}
	if !c.ownDeadline || a.loss != nil {
		ctx, held.cancel = context.WithCancelCause(ctx)
	}
	if !c.ownDeadline && a.deadline.IsOurs() {
		held.timer = time.AfterFunc(a.deadline.At.Sub(a.start), held.expire)
	}
	if a.loss != nil {
		a.loss.Cancels(func() { held.cancel(nil) })
	}
	return ctx
}

// finishHeld leaves a success with the caller, and of a kept failure only its context.
func (a *attempt) finishHeld() {
	held := a.held
	if a.result.Outcome == policy.Succeeded {
		held.Answered()
		return
	}
	a.held = nil
	defer func() {
		if a.held == nil {
			held.finish()
		}
	}()
	if held.end(a.result); a.result.Outcome != policy.Panicked && held.isKept() {
		a.held = held
	}
}

// expire does nothing once the timeouts have ended, so the timer is stopped only
// once, at the finish.
func (a *Attempt) expire() {
	a.mu.Lock()
	after, inForce := a.after, !a.answered && !a.released
	if after == nil && inForce && a.claim.gained > 0 {
		left := a.claim.deadline.Left(clock.Now())
		if inForce = a.claim.deadline.IsOurs(); inForce && left > 0 {
			inForce = false
			a.timer.Reset(left)
		}
	}
	a.mu.Unlock()
	if after != nil {
		after.Wake()
	} else if inForce {
		a.Cancel(timeout.ErrExceeded)
	}
}

// explain says so if our deadline caused err. After an answer it no longer applies.
func (a *Attempt) explain(original *attempt, err error) error {
	if err == nil {
		return nil
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	original.start, original.gained = a.claim.start, a.claim.gained
	if a.answered {
		return err
	}
	// Our timer cancels the context, but the caller did not cancel.
	if err == context.Canceled && a.claim.ctx.Err() == nil && clock.Now() >= a.claim.deadline.At { //nolint:errorlint // A wrapped one says more.
		err = timeout.ErrExceeded
	}
	return a.claim.deadline.Explain(err)
}

// Number returns the attempt's number, counted from 1.
func (a *Attempt) Number() int { return a.claim.number }

// Deadline returns when the dependency must have begun to answer: the earliest
// of the caller's, the total and the attempt deadline. It is false for none.
func (a *Attempt) Deadline() (time.Time, bool) { return a.deadline, !a.deadline.IsZero() }

// Progress says that the request is still on its way, as when an upload has moved.
// The time so far then counts toward no timeout of the Pipeline, and not as
// latency. The caller's deadline still holds, and [Attempt.Deadline] does not change.
func (a *Attempt) Progress() {
	a.mu.Lock()
	defer a.mu.Unlock()
	at, now := &a.claim, clock.Now()
	if a.answered || a.released || now >= at.deadline.At {
		return
	}
	spent := now.Sub(at.start)
	at.start, at.gained, at.deadline = now, at.gained+spent, at.deadline.Later(spent, a.latest)
}

// Answered says that a good answer has begun. The timeouts end, and the policies
// count a success, with its latency. Returning nil does the same, so call it
// only if the function goes on to do the lasting work itself.
func (a *Attempt) Answered() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.answered || a.released || a.claim.plan == nil {
		return
	}
	a.answered, a.latency = true, a.claim.timeSuccess()
	a.claim.answered(a.latency)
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
func (a *Attempt) Cancel(cause error) {
	if a.cancel != nil {
		a.cancel(cause)
	}
}

// Release reports how the work ended, gives the permits back, and ends the
// attempt's context. Only the first call counts, and a nil Attempt does nothing.
func (a *Attempt) Release(err error) {
	if a == nil || a.claim.plan == nil {
		return
	}
	defer a.finish()
	result := policy.Result{Outcome: policy.Panicked} // Classify may.
	defer func() { a.end(result) }()
	if err != nil {
		err = a.claim.plan.classified(err)
	}
	result = policy.Judge(a.claim.caller(), err)
}

// finish ends the attempt's context and timer.
func (a *Attempt) finish() {
	a.Cancel(nil)
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.finished = true; a.timer != nil {
		a.timer.Stop()
	}
}

// end gives the permits back, once.
func (a *Attempt) end(result policy.Result) {
	a.mu.Lock()
	released := a.released
	a.released = true
	if result.Answered = a.answered; a.answered {
		result.Latency = a.latency
	}
	a.mu.Unlock()
	if released {
		return
	}
	if result.Latency == 0 && !result.Answered {
		result.Latency = clock.Latency(a.claim.start)
	}
	if result.Answered && !result.Outcome.IsSuccess() {
		result.Lasted = clock.Latency(a.claim.start)
	}
	a.claim.release(&result)
}
