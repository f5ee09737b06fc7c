// Package race runs hedged attempts side by side and picks one result.
package race

import (
	"context"
	"io"
	"math"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/internal/base/stack"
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
type Rules[R any] interface {
	// Run makes one attempt, on a goroutine of its own, and fills in result.
	Run(loss *Loss, isHedge bool, result *R)
	// MayHedge is asked when hedge n, from 1, is due. After a no, none follows.
	MayHedge(n int) bool
	Rank(result *R) Rank
	// Lose gets each result that the race does not return, perhaps after it is over.
	Lose(result *R)
	// LatePanic gets a panic that came after the race was over.
	LatePanic(err error)
}

type runner[R any] struct {
	result   R
	loss     Loss
	returned bool
	panic    *policy.PanicError // Nil after runtime.Goexit.
}

// A race is one allocation, where channels and a select would take five.
type race[R any] struct {
	rules  Rules[R]
	first  runner[R]
	writes sent.Race

	mu       sync.Mutex
	changed  sync.Cond
	finished *runner[R] // On its way to Run.
	isDue    bool
	isOver   bool
}

// Run starts an attempt on a copy of first, and another after each delay with no
// answer, as long as ctx lasts. Every attempt but the one that it returns hears of its [Loss].
//
// Only one attempt may write. Once one has begun to, no hedge starts, and its result is the race's.
func Run[R any](ctx context.Context, rules Rules[R], first *R, delay time.Duration, maxHedges int) (result *R) {
	r := &race[R]{rules: rules}
	r.first.result, r.changed.L = *first, &r.mu
	runners := append(make([]*runner[R], 0, 2), &r.first)
	var best *runner[R]
	defer func() {
		r.end()
		for _, other := range runners {
			if result == nil || other != best {
				other.loss.happen()
			}
		}
		if result == nil && best != nil { // A panic is on its way up.
			rules.Lose(&best.result)
		}
	}()

	var timer *time.Timer
	if maxHedges > 0 {
		timer = time.AfterFunc(delay, r.becomeDue)
		defer timer.Stop()
	}
	r.start(&r.first)
	for finished, rank := 0, NotRun; finished < len(runners) && rank != Answer; {
		f := r.next()
		if f == nil {
			if n := len(runners); n <= maxHedges && rank <= Retryable && r.writes.Writer() == nil && ctx.Err() == nil && rules.MayHedge(n) {
				runners = append(runners, new(runner[R]))
				r.start(runners[n])
				timer.Reset(delay)
			}
			continue
		}
		finished++
		f.rethrow()
		if its := r.rank(f); its >= rank {
			best, f, rank = f, best, its
		}
		if f != nil {
			f.loss.happen()
			rules.Lose(&f.result)
		}
	}
	return &best.result
}

func (r *race[R]) rank(f *runner[R]) Rank {
	rank := r.rules.Rank(&f.result)
	switch {
	case rank != Answer && r.writes.Writer() == nil:
		return rank
	case r.writes.Claim(&f.loss.scope): // A loser that runs on must not write.
		return Answer
	}
	return NotRun
}

func (r *race[R]) start(f *runner[R]) {
	f.loss.scope.Race = &r.writes
	go func() {
		stack.Grow()
		defer func() {
			if f.panic = caught(recover()); !r.handOver(f) {
				r.finishLate(f)
			}
		}()
		r.rules.Run(&f.loss, f != &r.first, &f.result)
		f.returned = true
	}()
}

// next waits for a runner to finish, or returns nil when a hedge is due.
func (r *race[R]) next() (f *runner[R]) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.finished == nil && !r.isDue {
		r.changed.Wait()
	}
	if f, r.finished = r.finished, nil; f == nil {
		r.isDue = false
	}
	r.changed.Broadcast()
	return f
}

// handOver reports whether Run takes f. If Run ends before it looks, end does.
func (r *race[R]) handOver(f *runner[R]) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.finished != nil && !r.isOver {
		r.changed.Wait()
	}
	if !r.isOver {
		r.finished = f
		r.changed.Broadcast()
	}
	return !r.isOver
}

func (r *race[R]) becomeDue() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.isDue = true
	r.changed.Broadcast()
}

func (r *race[R]) end() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.isOver = true; r.finished != nil {
		go r.finishLate(r.finished) // The caller does not wait for a loser.
	}
	r.changed.Broadcast()
}

// No caller is left on this goroutine, where a panic would end the process.
func (r *race[R]) finishLate(f *runner[R]) {
	defer func() {
		if err := caught(recover()); err != nil {
			r.rules.LatePanic(err)
		}
	}()
	switch {
	case f.returned:
		r.rules.Lose(&f.result)
	case f.panic != nil:
		r.rules.LatePanic(f.panic)
	}
}

func (f *runner[R]) rethrow() {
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
