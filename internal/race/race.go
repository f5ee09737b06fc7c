// Package race runs hedged attempts side by side and picks one result.
package race

import (
	"context"
	"io"
	"math"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// A Rank orders results. The race ends at the first Answer, and otherwise
// returns the highest, once all have finished.
type Rank uint64

// The ranks. The more a failure holds back another attempt, the higher it is,
// and no hedge starts after one above Retryable.
const (
	NotRun    Rank = 0
	Retryable Rank = 1 // Plus the wait that the failure asks for.
	Final     Rank = Answer - 1
	Answer    Rank = math.MaxUint64
)

// RankOf ranks an attempt.
func RankOf(result policy.Result, ran bool) Rank {
	switch {
	case !ran:
		return NotRun
	case result.Outcome.IsSuccess() && result.Outcome != policy.Conflicted: // The other attempt may have won the conflict.
		return Answer
	case !result.Retryable():
		return Final
	}
	return Retryable + Rank(result.RetryAfter)
}

// Rules say how to run a race for results of type R.
type Rules[R any] struct {
	// Delay is the time between starts.
	Delay     time.Duration
	MaxHedges int
	// MayHedge is asked when hedge n, from 1, is due. After a no, none follows.
	MayHedge func(n int) bool
	Rank     func(*R) Rank
	// Lose gets each result that Run does not return, perhaps after it has.
	Lose func(*R)
	// LatePanic gets a panic that came after Run returned.
	LatePanic func(error)
}

type finish[R any] struct {
	result   R
	runner   int
	returned bool
	panic    *policy.PanicError // Nil after runtime.Goexit.
}

type race[R any] struct {
	lose      func(*R)
	latePanic func(error)
	finishes  chan *finish[R]
	over      chan struct{}
}

// Run starts run, and starts it again after each Delay with no answer. Every
// context but the returned result's is cancelled; cancel ends that one.
func Run[R any](ctx context.Context, rules Rules[R], run func(ctx context.Context, isHedge bool) R) (result R, cancel context.CancelFunc) {
	r := &race[R]{rules.Lose, rules.LatePanic, make(chan *finish[R]), make(chan struct{})}
	cancels := make([]context.CancelFunc, 0, 2)
	start := func() {
		ctx, cancel := context.WithCancel(ctx)
		go r.run(ctx, len(cancels), run)
		cancels = append(cancels, cancel)
	}
	var best *finish[R]
	defer func() {
		close(r.over)
		for runner, end := range cancels {
			if cancel == nil || runner != best.runner {
				end()
			}
		}
		if cancel == nil && best != nil { // A panic is on its way up.
			rules.Lose(&best.result)
		}
	}()

	var due <-chan time.Time
	if rules.MaxHedges > 0 {
		ticker := time.NewTicker(rules.Delay)
		defer ticker.Stop()
		due = ticker.C
	}
	start()
	for finished := 0; finished < len(cancels) && (best == nil || rules.Rank(&best.result) != Answer); {
		select {
		case <-due:
			if n := len(cancels); n <= rules.MaxHedges && ctx.Err() == nil && rules.MayHedge(n) {
				start()
			} else {
				due = nil
			}
		case f := <-r.finishes:
			finished++
			f.rethrow()
			if best == nil || rules.Rank(&f.result) >= rules.Rank(&best.result) {
				best, f = f, best
			}
			if rules.Rank(&best.result) > Retryable {
				due = nil
			}
			if f != nil {
				cancels[f.runner]()
				rules.Lose(&f.result)
			}
		}
	}
	return best.result, cancels[best.runner]
}

func (r *race[R]) run(ctx context.Context, runner int, run func(context.Context, bool) R) {
	f := &finish[R]{runner: runner}
	defer func() {
		f.panic = caught(recover())
		select {
		case r.finishes <- f:
		case <-r.over:
			r.finishLate(f)
		}
	}()
	f.result = run(ctx, runner > 0)
	f.returned = true
}

// No caller is left on this goroutine, where a panic would end the process.
func (r *race[R]) finishLate(f *finish[R]) {
	defer func() {
		if err := caught(recover()); err != nil {
			r.latePanic(err)
		}
	}()
	switch {
	case f.returned:
		r.lose(&f.result)
	case f.panic != nil:
		r.latePanic(f.panic)
	}
}

func (f *finish[R]) rethrow() {
	switch {
	case f.panic != nil:
		panic(f.panic)
	case !f.returned:
		runtime.Goexit()
	}
}

func caught(value any) *policy.PanicError {
	if value == nil {
		return nil
	}
	return &policy.PanicError{Value: value, Stack: debug.Stack()}
}

// Release gives a value that nobody will get to discard or, if that is nil,
// closes it if it can be closed.
func Release[T any](value T, discard func(T)) {
	if discard != nil {
		discard(value)
	} else if closer, ok := any(value).(io.Closer); ok {
		_ = closer.Close() // Nobody is left to tell.
	}
}
