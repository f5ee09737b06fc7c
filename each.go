package seawall

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/grace"
	"github.com/seawall-go/seawall/internal/base/stack"
	"github.com/seawall-go/seawall/internal/rules/waiting"
	"github.com/seawall-go/seawall/policy"
)

const (
	defaultBatchConcurrency = 1000
	// readAhead is how many items may be waiting for their first attempt. One that is held
	// up does not count, so the batch reads past a run of bad items or a tenant's limit.
	readAhead       = 32
	maxFailuresKept = 10_000
)

var errNoReturn = errors.New("the function panicked, or called runtime.Goexit")

// A Batch holds the settings of one call to [Each]. The zero Batch is ready to use.
type Batch[T any] struct {
	// MaxConcurrent is the most items in progress, and so in memory, at once. Each
	// finds the dependency's capacity below it. The default is 1,000.
	MaxConcurrent int
	// Done hears of every item as it ends, with its error and the progress so far.
	// Calls to it never overlap. The default is none.
	Done func(item T, err error, sofar Progress)
	// Context returns the context for an item's call, such as one with a
	// ratelimit cost or key. It must derive from ctx. The default is ctx.
	Context func(ctx context.Context, item T) context.Context
	// Options apply to each item's call; [AtMostOnce] is one. The default is none.
	Options []CallOption
}

// Progress counts the items of a batch that have ended.
type Progress struct{ Succeeded, Failed int }

// An ItemError is the failure of one item.
type ItemError[T any] struct {
	// Index is the item's place in the sequence, counted from 0.
	Index int
	Item  T
	Err   error
}

// A BatchError says which items of a batch failed. Under [errors.Is] and
// [errors.As] it matches Stopped and the error of each of Failures.
type BatchError[T any] struct {
	// Progress covers every item that was taken from the sequence.
	Progress
	// Failures holds the first 10,000 items to fail, in the order of the sequence.
	// Batch.Done hears of them all.
	Failures []ItemError[T]
	// Stopped is the context's error, if that ended before the batch did.
	Stopped error
}

func (e *BatchError[T]) Error() string {
	text := fmt.Sprintf("seawall: %d of %d items failed", e.Failed, e.Failed+e.Succeeded)
	if e.Stopped != nil {
		text += "; the batch was stopped: " + e.Stopped.Error()
	}
	if len(e.Failures) > 0 {
		text += fmt.Sprintf("; item %d: %v", e.Failures[0].Index, e.Failures[0].Err)
	}
	return text
}

// Unwrap returns Stopped, if it is set, and the error of each of Failures.
func (e *BatchError[T]) Unwrap() (errs []error) {
	if e.Stopped != nil {
		errs = append(errs, e.Stopped)
	}
	for _, failure := range e.Failures {
		errs = append(errs, failure.Err)
	}
	return errs
}

// Each runs fn through p for every item, concurrently, as fast as the dependency
// allows. Its calls wait out an outage; see [policy.WithWaiting]. An item that
// fails does not stop the others; to stop, cancel ctx, or use
// [WithGrace] to let running attempts finish.
//
// Each returns once every item that it took has ended: nil if all of items
// succeeded, and otherwise a [*BatchError]. A panic stops the batch, and reaches
// the caller as a [*policy.PanicError].
//
// If fn calls a client that has a Pipeline of its own, make p from an empty
// Config, so that nothing is retried or timed twice.
func Each[T any](ctx context.Context, p *Pipeline, items iter.Seq[T], fn func(context.Context, T) error, batch Batch[T]) error {
	switch {
	case p == nil || p.plan.Load() == nil:
		return errNilPipeline
	case ctx == nil || fn == nil:
		return check.Call(ctx, fn == nil)
	case items == nil:
		return check.Misuse("the sequence is nil; pass one such as slices.Values(items)")
	case batch.MaxConcurrent < 0:
		return check.Misuse("Batch.MaxConcurrent is %d; use a positive number, or 0 for the default", batch.MaxConcurrent)
	}
	b := &batchRun[T]{Batch: batch, pipeline: p, fn: fn, unstarted: make(chan struct{}, readAhead)}
	if panicked := b.runAll(policy.WithWaiting(ctx), items); panicked != nil {
		panic(panicked)
	}
	if b.result.Failed == 0 && b.result.Stopped == nil {
		return nil
	}
	slices.SortFunc(b.result.Failures, func(x, y ItemError[T]) int { return cmp.Compare(x.Index, y.Index) })
	return &b.result
}

type batchRun[T any] struct {
	Batch[T]
	pipeline  *Pipeline
	fn        func(context.Context, T) error
	unstarted chan struct{} // A semaphore.

	mu     sync.Mutex
	result BatchError[T]
}

func (b *batchRun[T]) runAll(caller context.Context, items iter.Seq[T]) (panicked error) {
	// Not errgroup's context: its cause would be the panic, and no item's own error.
	ctx, cancel := context.WithCancel(caller)
	var group errgroup.Group
	group.SetLimit(cmp.Or(b.MaxConcurrent, defaultBatchConcurrency))
	defer func() { // In case the sequence panics.
		cancel()
		_ = group.Wait()
	}()

	stopped, taken := grace.Stop(ctx).Err() != nil, 0
	if !stopped {
		for item := range items {
			index := taken
			if taken++; taken%readAhead == 0 {
				runtime.Gosched() // Go runs the newest goroutine first, which could leave early items until last.
			}
			b.unstarted <- struct{}{}
			group.Go(func() (panicked error) {
				stack.Grow()
				defer func() {
					if value := recover(); value != nil {
						panicked = &policy.PanicError{Value: value, Stack: debug.Stack()}
						cancel()
					}
				}()
				b.runOne(ctx, index, item)
				return nil
			})
			if stopped = grace.Stop(ctx).Err() != nil; stopped {
				break
			}
		}
	}
	panicked = group.Wait()
	if stopped || b.result.Failed > 0 {
		b.result.Stopped = check.Ended(grace.Stop(caller))
	}
	return panicked
}

func (b *batchRun[T]) runOne(ctx context.Context, index int, item T) {
	started := sync.OnceFunc(func() { <-b.unstarted })
	err := errNoReturn
	defer func() {
		started()
		b.record(index, item, err)
	}()
	if b.Context != nil {
		ctx = b.Context(ctx, item)
	}
	if stop := grace.Stop(ctx); stop.Err() != nil { // Then the call fails at once.
		ctx = stop
	}
	err = b.pipeline.Run(waiting.OnHeldUp(ctx, started), func(ctx context.Context) error {
		started()
		return b.fn(ctx, item)
	}, b.Options...)
}

func (b *batchRun[T]) record(index int, item T, err error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	r := &b.result
	if err == nil {
		r.Succeeded++
	} else if r.Failed++; len(r.Failures) < maxFailuresKept {
		r.Failures = append(r.Failures, ItemError[T]{index, item, err})
	}
	if b.Done != nil {
		b.Done(item, err, r.Progress)
	}
}
