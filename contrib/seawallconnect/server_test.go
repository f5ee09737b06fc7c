package seawallconnect_test

import (
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallconnect"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

func TestServersRefusalIsMarkedAndHasACode(t *testing.T) {
	overEachProtocol(t, func(n network) {
		limited := pipeline(seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.1}})
		require.NoError(n, n.serve(succeed, guardedBy(limited)).try(get))
		for inbound, code := range map[*seawall.Pipeline]connect.Code{disabled(): connect.CodeUnavailable, limited: connect.CodeResourceExhausted} {
			s, outbound := n.serve(succeed, guardedBy(inbound)), retrying()
			for _, procedure := range everyKind {
				err := s.try(procedure, through(outbound))
				n.requireCode(code, err, procedure)
				assert.True(n, policy.IsShed(err), procedure)
				assert.Equal(n, inbound == limited, policy.Judge(n.Context(), err).RetryAfter == 10*time.Second)
				assert.NotContains(n, s.try(procedure).Error(), "store")
			}
			assert.Zero(n, s.runs.Load())
			assert.EqualValues(n, 4, outbound.Snapshot().Attempts[policy.Refused])
		}
	})
}

func TestShedMarkPassesThroughAHandlerUnlessItAnswers(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for answer, want := range map[error]connect.Code{
			nil: connect.CodeUnavailable, coded(connect.CodeInternal): connect.CodeInternal, coded(connect.CodeNotFound): connect.CodeNotFound,
		} {
			s := n.serve(func(ctx context.Context, _ visit) error {
				if err := disabled().Run(ctx, func(context.Context) error { return nil }); answer == nil {
					return err
				}
				return answer
			}, guardedBy(retrying()))
			for _, procedure := range everyKind {
				err := s.try(procedure, through(retrying()))
				n.requireCode(want, err, procedure)
				assert.Equal(n, want != connect.CodeNotFound, policy.IsShed(err), procedure)
			}
			assert.EqualValues(n, 4, s.runs.Load())
		}
	})
}

func TestServerCountsWhatAHandlerReturnsAndRunsItOnce(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for want, h := range map[policy.Outcome]handler{
			policy.Succeeded: succeed, policy.Failed: failing(connect.CodeUnavailable),
			policy.Denied: failing(connect.CodeNotFound), policy.Ignored: failing(connect.CodeResourceExhausted),
		} {
			p := retrying()
			s := n.serve(h, guardedBy(p))
			for _, procedure := range everyKind {
				assert.Equal(n, want == policy.Succeeded, s.try(procedure) == nil)
			}
			assert.EqualValues(n, 4, s.runs.Load())
			assert.EqualValues(n, 4, p.Snapshot().Attempts[want], want)
		}
	})
}

func TestCallersShortDeadlineDoesNotOpenTheBreakerOfTheHandlersDependency(t *testing.T) {
	overEachProtocol(t, func(n network) {
		inbound, dependency := retrying(), retrying()
		s := n.serve(func(ctx context.Context, _ visit) error {
			return dependency.Run(ctx, func(ctx context.Context) error {
				select {
				case <-time.After(100 * time.Millisecond):
					return nil
				case <-ctx.Done():
					return ctx.Err()
				}
			})
		}, guardedBy(inbound))
		for _, procedure := range everyKind {
			for range 10 {
				ctx, cancel := context.WithTimeout(n.Context(), 30500*time.Microsecond)
				_, err := s.call(ctx, procedure)
				cancel()
				n.requireCode(connect.CodeDeadlineExceeded, err, procedure)
			}
		}
		assert.Equal(n, breaker.Closed, dependency.Breaker().State())
		assert.Equal(n, breaker.Closed, inbound.Breaker().State())
		assert.NoError(n, s.try(get))
	})
}

func TestCallerCanOnlyShortenTheDeadline(t *testing.T) {
	overEachProtocol(t, func(n network) {
		for _, key := range []string{"Seawall-Timeout-Ms", "X-Envoy-Expected-Rq-Timeout-Ms"} {
			for value, want := range map[string]time.Duration{"50": 50 * time.Millisecond, "5000": time.Second, "0": time.Second, "soon": time.Second} {
				for _, procedure := range []string{get, list} {
					ctx, info := connect.NewClientContext(n.Context())
					info.RequestHeader().Set(key, value)
					s, start := n.serve(hang, guardedBy(retrying())), time.Now()
					_, err := s.call(ctx, procedure)
					n.requireCode(connect.CodeDeadlineExceeded, err, procedure)
					assert.Equal(n, want, time.Since(start))
				}
			}
		}
	})
}

func TestStreamThatOurTimeoutEndedDoesNotLookComplete(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s := n.serve(func(ctx context.Context, _ visit) error { <-ctx.Done(); return nil }, guardedBy(retrying()))
		n.requireCode(connect.CodeDeadlineExceeded, s.try(list))
	})
}

func TestHealthChecksAreExempt(t *testing.T) {
	overEachProtocol(t, func(n network) {
		assert.NoError(n, n.serve(succeed, guardedBy(disabled())).try(health))
		guarded := seawallconnect.For(health, seawallconnect.WithPipeline(disabled()))
		n.requireCode(connect.CodeUnavailable, n.serve(succeed, guardedBy(retrying(), guarded)).try(health))
	})
}

func TestInterceptorOnTheOtherSideDoesNothing(t *testing.T) {
	overEachProtocol(t, func(n network) {
		s := n.serve(succeed, through(disabled()))
		for _, procedure := range everyKind {
			assert.NoError(n, s.try(procedure, guardedBy(disabled())))
		}
	})
}

func TestPanickingHandlerGivesItsPermitBack(t *testing.T) {
	overEachProtocol(t, func(n network) {
		p := oneAtATime()
		s := n.serve(func(context.Context, visit) error { panic(http.ErrAbortHandler) }, guardedBy(p))
		for _, procedure := range everyKind {
			assert.Error(n, s.try(procedure))
			synctest.Wait()
		}
		assert.EqualValues(n, 4, p.Snapshot().Attempts[policy.Panicked])
		assert.Zero(n, inFlight(p))
	})
}
