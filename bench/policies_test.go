package bench

import (
	"context"
	"runtime"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	ebreaker "github.com/eapache/go-resiliency/breaker"
	edeadline "github.com/eapache/go-resiliency/deadline"
	eretrier "github.com/eapache/go-resiliency/retrier"
	esemaphore "github.com/eapache/go-resiliency/semaphore"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/hedgepolicy"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"golang.org/x/sync/semaphore"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func succeed(context.Context) error { return nil }

// yield lets other callers run, so that they find its permit taken.
func yield(context.Context) error {
	runtime.Gosched()
	return nil
}

func BenchmarkBreaker(b *testing.B) {
	all := []contender{
		{"seawall", func(*testing.B) runner {
			return built(breaker.New(breaker.Config{ConsecutiveFailures: streak, OpenFor: openFor})).Run
		}},
		{"gobreaker", func(*testing.B) runner {
			cb := newGobreaker()
			return func(ctx context.Context, fn func(context.Context) error) error {
				_, err := cb.Execute(func() (struct{}, error) { return struct{}{}, fn(ctx) })
				return err
			}
		}},
		{"go-resiliency", func(*testing.B) runner {
			cb := ebreaker.New(streak, 1, openFor)
			return func(ctx context.Context, fn func(context.Context) error) error {
				return cb.Run(func() error { return fn(ctx) })
			}
		}},
		{"failsafe-go", func(*testing.B) runner { return failsafeOf(failsafeBreaker()) }},
	}
	contest(b, "closed", workload{callback: calling(succeed)}, all...)
	contest(b, "closed-caller-deadline", workload{callback: calling(succeed), parent: withinAnHour}, all[:2]...)
	contest(b, "closed-parallel", workload{callback: calling(succeed), parallel: true}, all...)
	for i := range all {
		all[i] = tripped(all[i])
	}
	contest(b, "refused", workload{callback: calling(succeed), refused: true}, all...)
	contest(b, "refused-parallel", workload{callback: calling(succeed), refused: true, parallel: true}, all...)
}

func BenchmarkRetry(b *testing.B) {
	contenders := func(s stack) []contender {
		return []contender{
			{"seawall", func(*testing.B) runner { return built(retry.New(*s.config().Retry)).Run }},
			{"backoff", func(*testing.B) runner {
				return func(ctx context.Context, fn func(context.Context) error) error {
					return backoff.Retry(func() error { return fn(ctx) }, s.backOff(ctx))
				}
			}},
			{"go-resiliency", func(*testing.B) runner {
				waits := eretrier.ExponentialBackoff(attempts-1, 100*time.Millisecond)
				if s.noWait {
					waits = eretrier.ConstantBackoff(attempts-1, 0)
				}
				return eretrier.New(waits, nil).RunCtx
			}},
			{"failsafe-go", func(*testing.B) runner { return failsafeOf(s.failsafeRetry()) }},
		}
	}
	contest(b, "success", workload{callback: calling(succeed)}, contenders(stack{})...)
	contest(b, "retry", workload{callback: failEveryOther}, contenders(stack{noWait: true})...)
}

func BenchmarkTimeout(b *testing.B) {
	all := []contender{
		{"seawall", func(*testing.B) runner { return built(timeout.New(timeout.Config{Total: usualStack.attempt})).Run }},
		{"context.WithTimeout", bareTimeout},
		{"go-resiliency", func(*testing.B) runner {
			d := edeadline.New(usualStack.attempt)
			return func(ctx context.Context, fn func(context.Context) error) error {
				return d.Run(func(<-chan struct{}) error { return fn(ctx) })
			}
		}},
		{"failsafe-go", func(*testing.B) runner { return failsafeOf(fstimeout.New[any](usualStack.attempt)) }},
	}
	contest(b, "watch", workload{callback: calling(watch)}, all...)
	contest(b, "derive", workload{callback: calling(derive)}, all...)
}

func BenchmarkBulkhead(b *testing.B) {
	ours := func(cfg bulkhead.Config, taken int) contender {
		return contender{"seawall", func(b *testing.B) runner {
			limit := built(bulkhead.New(cfg))
			for range taken {
				built(limit.Acquire(b.Context()))
			}
			return limit.Run
		}}
	}
	waiting := func(slots int) []contender {
		return []contender{
			ours(bulkhead.Config{MaxConcurrent: slots, MaxWait: time.Minute}, 0),
			{"semaphore", func(*testing.B) runner {
				s := semaphore.NewWeighted(int64(slots))
				return func(ctx context.Context, fn func(context.Context) error) error {
					if err := s.Acquire(ctx, 1); err != nil {
						return err
					}
					defer s.Release(1)
					return fn(ctx)
				}
			}},
			{"go-resiliency", func(*testing.B) runner {
				s := esemaphore.New(slots, time.Minute)
				return func(ctx context.Context, fn func(context.Context) error) error {
					if err := s.Acquire(); err != nil {
						return err
					}
					defer s.Release()
					return fn(ctx)
				}
			}},
			{"failsafe-go", func(*testing.B) runner {
				return failsafeOf(fsbulkhead.NewBuilder[any](uint(slots)).WithMaxWaitTime(time.Minute).Build())
			}},
		}
	}
	contest(b, "room", workload{callback: calling(succeed)}, waiting(concurrency)...)
	contest(b, "room-parallel", workload{callback: calling(succeed), parallel: true}, waiting(concurrency)...)
	// The semaphore alone sets no limit on a wait. This one has the same as the rest.
	bounded := contender{"semaphore+timeout", func(*testing.B) runner {
		s := semaphore.NewWeighted(1)
		return func(ctx context.Context, fn func(context.Context) error) error {
			if !s.TryAcquire(1) {
				patience, cancel := context.WithTimeout(ctx, time.Minute)
				defer cancel()
				if err := s.Acquire(patience, 1); err != nil {
					return err
				}
			}
			defer s.Release(1)
			return fn(ctx)
		}
	}}
	contest(b, "queued-parallel", workload{callback: calling(yield), parallel: true}, append(waiting(1), bounded)...)
	contest(b, "refused", workload{callback: calling(succeed), refused: true},
		ours(bulkhead.Config{MaxConcurrent: 1}, 1),
		contender{"semaphore", func(*testing.B) runner {
			s := semaphore.NewWeighted(1)
			s.TryAcquire(1)
			return func(ctx context.Context, fn func(context.Context) error) error {
				if !s.TryAcquire(1) {
					return errUnavailable
				}
				defer s.Release(1)
				return fn(ctx)
			}
		}},
		contender{"failsafe-go", func(*testing.B) runner {
			full := fsbulkhead.New[any](1)
			full.TryAcquirePermit()
			return failsafeOf(full)
		}})
}

func BenchmarkHedge(b *testing.B) {
	cfg := hedge.Config{Delay: time.Second}
	valued := func(fn func(context.Context) error) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) { return 1, fn(ctx) }
	}
	contest(b, "alone", workload{callback: calling(watch)},
		contender{"seawall", func(*testing.B) runner {
			h := built(hedge.New(cfg))
			return func(ctx context.Context, fn func(context.Context) error) error {
				_, err := hedge.Do(ctx, h, valued(fn))
				return err
			}
		}},
		contender{"failsafe-go", func(*testing.B) runner { return failsafeOf(hedgepolicy.NewWithDelay[any](cfg.Delay)) }})
	contest(b, "DoHedged", workload{callback: calling(watch)},
		contender{"seawall", func(*testing.B) runner {
			full := usualStack.config()
			full.Hedge = &cfg
			p := built(seawall.New("bench", full))
			return func(ctx context.Context, fn func(context.Context) error) error {
				_, err := seawall.DoHedged(ctx, p, valued(fn))
				return err
			}
		}},
		contender{"failsafe-go", func(*testing.B) runner {
			s := usualStack
			return failsafeOf(fstimeout.New[any](s.total), s.failsafeRetry(), hedgepolicy.NewWithDelay[any](cfg.Delay),
				failsafeBreaker(), failsafeBulkhead(), fstimeout.New[any](s.attempt))
		}})
}
