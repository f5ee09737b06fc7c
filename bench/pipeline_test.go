package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/failsafe-go/failsafe-go"
	fsbulkhead "github.com/failsafe-go/failsafe-go/bulkhead"
	"github.com/failsafe-go/failsafe-go/circuitbreaker"
	fsfallback "github.com/failsafe-go/failsafe-go/fallback"
	"github.com/failsafe-go/failsafe-go/retrypolicy"
	fstimeout "github.com/failsafe-go/failsafe-go/timeout"
	"github.com/sony/gobreaker/v2"
	"golang.org/x/sync/semaphore"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

// stack is the work that every full pipeline here is set to do: two timeouts,
// three attempts, a breaker and a bulkhead.
type stack struct {
	total, attempt time.Duration
	noWait         bool // Retry at once, so that a benchmark times code and not sleep.
}

const (
	attempts    = 3
	streak      = 5
	openFor     = time.Hour
	concurrency = 64
)

var usualStack = stack{total: 20 * time.Second, attempt: 5 * time.Second}

func noBackOff() backoff.BackOff { return &backoff.ZeroBackOff{} }

func (s stack) config() seawall.Config {
	cfg := seawall.Config{
		Timeout:  &timeout.Config{Total: s.total, Attempt: s.attempt},
		Retry:    &retry.Config{MaxAttempts: attempts},
		Breaker:  &breaker.Config{ConsecutiveFailures: streak, OpenFor: openFor},
		Bulkhead: &bulkhead.Config{MaxConcurrent: concurrency, MaxWait: time.Second},
	}
	if s.noWait {
		cfg.Retry.Backoff = noBackOff
	}
	return cfg
}

func pipelineOf(name string, cfg seawall.Config) contender {
	return contender{name, func(*testing.B) runner {
		p := built(seawall.New("bench", cfg))
		return func(ctx context.Context, fn func(context.Context) error) error { return p.Run(ctx, fn) }
	}}
}

func newGobreaker() *gobreaker.CircuitBreaker[struct{}] {
	return gobreaker.NewCircuitBreaker[struct{}](gobreaker.Settings{
		Timeout:     openFor,
		ReadyToTrip: func(c gobreaker.Counts) bool { return c.ConsecutiveFailures >= streak },
	})
}

func (s stack) byHand(*testing.B) runner {
	cb, slots := newGobreaker(), semaphore.NewWeighted(concurrency)
	return func(ctx context.Context, fn func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, s.total)
		defer cancel()
		return backoff.Retry(func() error {
			_, err := cb.Execute(func() (struct{}, error) {
				if err := slots.Acquire(ctx, 1); err != nil {
					return struct{}{}, err
				}
				defer slots.Release(1)
				ctx, cancel := context.WithTimeout(ctx, s.attempt)
				defer cancel()
				return struct{}{}, fn(ctx)
			})
			if errors.Is(err, gobreaker.ErrOpenState) {
				return backoff.Permanent(err)
			}
			return err
		}, s.backOff(ctx))
	}
}

func (s stack) backOff(ctx context.Context) backoff.BackOff {
	if s.noWait {
		return backoff.WithContext(backoff.WithMaxRetries(noBackOff(), attempts-1), ctx)
	}
	return backoff.WithContext(backoff.WithMaxRetries(backoff.NewExponentialBackOff(), attempts-1), ctx)
}

func (s stack) failsafeRetry() failsafe.Policy[any] {
	retries := retrypolicy.NewBuilder[any]().WithMaxAttempts(attempts).AbortOnErrors(circuitbreaker.ErrOpen)
	if !s.noWait {
		retries = retries.WithBackoff(100*time.Millisecond, 2*time.Second).WithJitterFactor(0.5)
	}
	return retries.Build()
}

func failsafeBreaker() failsafe.Policy[any] {
	return circuitbreaker.NewBuilder[any]().WithFailureThreshold(streak).WithDelay(openFor).Build()
}

func failsafeBulkhead() failsafe.Policy[any] {
	return fsbulkhead.NewBuilder[any](concurrency).WithMaxWaitTime(time.Second).Build()
}

func failsafeOf(policies ...failsafe.Policy[any]) runner {
	executor := failsafe.With(policies...)
	return func(ctx context.Context, fn func(context.Context) error) error {
		return executor.WithContext(ctx).RunWithExecution(func(e failsafe.Execution[any]) error { return fn(e.Context()) })
	}
}

func (s stack) failsafePolicies() []failsafe.Policy[any] {
	return []failsafe.Policy[any]{fstimeout.New[any](s.total), s.failsafeRetry(), failsafeBreaker(), failsafeBulkhead(), fstimeout.New[any](s.attempt)}
}

func (s stack) failsafe(*testing.B) runner { return failsafeOf(s.failsafePolicies()...) }

func (s stack) contenders() []contender {
	return []contender{pipelineOf("seawall", s.config()), {"by-hand", s.byHand}, {"failsafe-go", s.failsafe}}
}

func bareTimeout(*testing.B) runner {
	return func(ctx context.Context, fn func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(ctx, usualStack.attempt)
		defer cancel()
		return fn(ctx)
	}
}

func withinAnHour(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(ctx, time.Hour)
}

func BenchmarkPipeline(b *testing.B) {
	all := append(usualStack.contenders(), contender{"context.WithTimeout", bareTimeout})
	contest(b, "watch", workload{callback: calling(watch)}, all...)
	contest(b, "derive", workload{callback: calling(derive)}, all...)
	contest(b, "parallel", workload{callback: calling(watch), parallel: true}, all...)
	contest(b, "caller-deadline", workload{callback: calling(watch), parent: withinAnHour},
		stack{total: 3 * time.Hour, attempt: 2 * time.Hour}.contenders()...)

	hasty := usualStack
	hasty.noWait = true
	contest(b, "retry", workload{callback: failEveryOther}, hasty.contenders()...)
	var open []contender
	for _, c := range hasty.contenders() {
		open = append(open, tripped(c))
	}
	contest(b, "refused", workload{callback: calling(watch), refused: true}, open...)
	contest(b, "refused-parallel", workload{callback: calling(watch), refused: true, parallel: true}, open...)
}

// BenchmarkDegraded is the hot path of an outage: a refusal that a fallback answers.
func BenchmarkDegraded(b *testing.B) {
	hasty := usualStack
	hasty.noWait = true
	contest(b, "DoOr", workload{callback: calling(watch)},
		tripped(contender{"seawall", func(*testing.B) runner {
			p := built(seawall.New("bench", hasty.config()))
			return func(ctx context.Context, fn func(context.Context) error) error {
				_, err := seawall.DoOr(ctx, p, func(ctx context.Context) (int, error) { return 1, fn(ctx) }, fallback.Value(0))
				return err
			}
		}}),
		tripped(contender{"failsafe-go", func(*testing.B) runner {
			return failsafeOf(append([]failsafe.Policy[any]{fsfallback.NewWithResult[any](0)}, hasty.failsafePolicies()...)...)
		}}))
}

// BenchmarkForms sets each other way of calling beside Run on the fixed pipeline.
func BenchmarkForms(b *testing.B) {
	type getter = func(context.Context) (int, error)
	form := func(call func(context.Context, *seawall.Pipeline, getter) error) contender {
		return contender{"seawall", func(*testing.B) runner {
			p := built(seawall.New("bench", usualStack.config()))
			get := func(ctx context.Context) (int, error) { return 1, watch(ctx) }
			return func(ctx context.Context, _ func(context.Context) error) error { return call(ctx, p, get) }
		}}
	}
	watching, fixed := workload{callback: calling(watch)}, pipelineOf("fixed-Run", usualStack.config())
	contest(b, "Do", watching, form(func(ctx context.Context, p *seawall.Pipeline, get getter) error {
		_, err := seawall.Do(ctx, p, get)
		return err
	}), fixed)
	contest(b, "DoOr", watching, form(func(ctx context.Context, p *seawall.Pipeline, get getter) error {
		_, err := seawall.DoOr(ctx, p, get, fallback.Value(0))
		return err
	}), fixed)
	contest(b, "Hold", watching, form(func(ctx context.Context, p *seawall.Pipeline, get getter) error {
		_, attempt, err := seawall.Hold(ctx, p, func(ctx context.Context, _ *seawall.Attempt) (int, error) { return get(ctx) })
		attempt.Release(nil)
		return err
	}), fixed)
	contest(b, "Defaults", watching, pipelineOf("seawall", seawall.Defaults()), fixed)
	watching.parallel = true
	contest(b, "Defaults-parallel", watching, pipelineOf("seawall", seawall.Defaults()), fixed)
}
