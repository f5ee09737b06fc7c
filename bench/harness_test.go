package bench

import (
	"context"
	"errors"
	"testing"
)

// A runner is one library's way of guarding a call.
type runner func(context.Context, func(context.Context) error) error

// A contender builds a runner afresh for each benchmark.
type contender struct {
	name  string
	build func(*testing.B) runner
}

var errUnavailable = errors.New("unavailable")

// watch is the least that a real call does with its context.
func watch(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	default:
		return nil
	}
}

// derive makes a child context, as net/http does.
func derive(ctx context.Context) error {
	child, cancel := context.WithCancel(ctx)
	defer cancel()
	return watch(child)
}

func alwaysFail(context.Context) error { return errUnavailable }

// A workload is the caller's side of a benchmark.
type workload struct {
	// parent makes a goroutine's context. The default can be cancelled, as a request's can.
	parent func(context.Context) (context.Context, context.CancelFunc)
	// callback makes a goroutine's function.
	callback func() func(context.Context) error
	parallel bool
	refused  bool
}

func calling(fn func(context.Context) error) func() func(context.Context) error {
	return func() func(context.Context) error { return fn }
}

// failEveryOther makes each call need one retry.
func failEveryOther() func(context.Context) error {
	failed := false
	return func(ctx context.Context) error {
		if failed = !failed; failed {
			return errUnavailable
		}
		return watch(ctx)
	}
}

func contest(b *testing.B, name string, w workload, contenders ...contender) {
	if w.parent == nil {
		w.parent = context.WithCancel
	}
	for _, c := range contenders {
		b.Run(name+"/impl="+c.name, func(b *testing.B) {
			run := c.build(b)
			loop := func(more func() bool) {
				ctx, cancel := w.parent(context.Background())
				defer cancel()
				for fn := w.callback(); more(); {
					if err := run(ctx, fn); (err != nil) != w.refused {
						b.Errorf("the call returned %v", err)
					}
				}
			}
			b.ReportAllocs()
			b.ResetTimer()
			if w.parallel {
				b.SetParallelism(8)
				b.RunParallel(func(pb *testing.PB) { loop(pb.Next) })
				return
			}
			left := b.N
			loop(func() bool { left--; return left >= 0 })
		})
	}
}

// tripped returns c with its breaker open.
func tripped(c contender) contender {
	return contender{c.name, func(b *testing.B) runner {
		run := c.build(b)
		for range 20 {
			_ = run(context.Background(), alwaysFail)
		}
		return run
	}}
}

func built[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
