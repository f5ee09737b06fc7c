package seawall_test

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/seawallhttp"
	"github.com/seawall-go/seawall/timeout"
)

// A scriptedCall is one call of a script that every path plays.
type scriptedCall struct {
	pause, cancelAfter, within time.Duration
	attempts                   []fake.Func
}

// drawScript makes spells of good and of bad health, so that the breaker opens and closes.
func drawScript(r *rand.Rand) (script []scriptedCall) {
	faults := []error{
		fake.ErrDown, fake.ErrDown, fake.ErrDown, policy.Permanent(fake.ErrDown), policy.Conflict(fake.ErrDown), policy.Ignore(fake.ErrDown),
		policy.NoRetry(fake.ErrDown), policy.Shed(fake.ErrDown), policy.RetryAfter(fake.ErrDown, 300*ms),
	}
	for range 6 {
		failing := r.Float64()
		for range 20 {
			c := scriptedCall{pause: time.Duration(r.IntN(400)) * ms}
			// The odd nanoseconds keep a caller from leaving at the moment that an attempt ends.
			switch r.IntN(10) {
			case 0:
				c.cancelAfter = time.Duration(r.IntN(200))*ms + 7
			case 1:
				c.within = time.Duration(r.IntN(200))*ms + 7
			}
			for range 3 {
				switch latency := time.Duration(1+r.IntN(100)) * ms; {
				case r.Float64() >= failing:
					c.attempts = append(c.attempts, fake.After(latency, nil))
				case r.IntN(8) == 0:
					c.attempts = append(c.attempts, fake.Hang)
				default:
					c.attempts = append(c.attempts, fake.After(latency, faults[r.IntN(len(faults))]))
				}
			}
			script = append(script, c)
		}
	}
	return script
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(req *http.Request) (*http.Response, error) { return f(req) }

func overTransport(p *seawall.Pipeline) fake.Runner {
	return func(ctx context.Context, fn fake.Func) error {
		transport := seawallhttp.NewTransport(roundTripper(func(req *http.Request) (*http.Response, error) {
			if err := fn(req.Context()); err != nil {
				return nil, err
			}
			return &http.Response{StatusCode: http.StatusOK, ContentLength: -1, Body: io.NopCloser(strings.NewReader("ok"))}, nil
		}), p)
		resp, err := transport.RoundTrip(must(http.NewRequestWithContext(ctx, http.MethodGet, "http://billing.test/", nil)))
		if err != nil {
			return err
		}
		return resp.Body.Close()
	}
}

func onOneMember(p *seawall.Pipeline) fake.Runner {
	set := must(replica.NewSet([]string{"only"}, replica.Config{}))
	return func(ctx context.Context, fn fake.Func) error {
		_, err := seawall.DoOn(ctx, p, set, func(ctx context.Context, _ string) (int, error) { return 0, fn(ctx) })
		return err
	}
}

// play returns what could be seen after each call of the script, and the counts at its end.
func play(t *testing.T, path string, script []scriptedCall) (trace []string, end seawall.Snapshot) {
	cfg := fixed()
	cfg.MeasureLatency = true // Or some paths would time only a sample of their attempts.
	cfg.Hedge, cfg.Retry.Budget = nil, retry.Budget{Burst: 5, Ratio: 0.3}
	cfg.Breaker = &breaker.Config{ConsecutiveFailures: 3, OpenFor: time.Second, Probes: 2}
	cfg.RateLimit = &ratelimit.Config{Rate: 4, Burst: 2, MaxWait: 150 * ms}
	var opts []seawall.CallOption
	var b *breaker.Breaker
	var slots *bulkhead.Bulkhead
	switch {
	case strings.HasSuffix(path, "Hedged"): // Attempts race, but each ends before its hedge is due.
		opts = append(opts, seawall.WithTimeout(timeout.Config{Attempt: cfg.Timeout.Attempt}))
		cfg.Timeout.Attempt, cfg.Hedge = 5*time.Second, fixed().Hedge
		cfg.Hedge.Delay = 2 * time.Second
	case strings.HasPrefix(path, "Gates"):
		b, slots = must(breaker.New(*cfg.Breaker)), must(bulkhead.New(*cfg.Bulkhead))
		cfg.Gates = []policy.Gate{b, must(ratelimit.New(*cfg.RateLimit)), slots}
		cfg.Breaker, cfg.RateLimit, cfg.Bulkhead = &breaker.Config{Disabled: true}, nil, nil
	}
	s := newSubject(t, cfg)
	run := overTransport(s.Pipeline)
	if through, ok := entryPoints[strings.TrimPrefix(path, "Gates/")]; ok {
		run = through(s.Pipeline, opts...)
	}
	if path == "DoOn" {
		run = onOneMember(s.Pipeline)
	}

	start := time.Now()
	for _, c := range script {
		time.Sleep(c.pause)
		err := callAs(run, c.cancelAfter, c.within, fake.Script(c.attempts...).Call)
		synctest.Wait()
		if end = s.Snapshot(); b != nil {
			end.Breaker, end.Bulkhead = new(b.Snapshot()), new(slots.Snapshot())
		}
		trace = append(trace, fmt.Sprintf("at %v: failed %v, shed %v; calls %v; attempts %v; %d retries, %.2f tokens; %v, streak %d, %d trips; %d in flight",
			time.Since(start), err != nil, policy.IsShed(err), end.Calls, end.Attempts, end.Retries, end.Retry.Tokens,
			end.Breaker.State, end.Breaker.Streak, end.Breaker.Trips, end.Bulkhead.InFlight))
	}
	return trace, end
}

func TestEveryPathGetsTheSameCountsAndStatesFromOneScript(t *testing.T) {
	outcomes, refusals := make(map[policy.Outcome]uint64), make(map[policy.Refusal]uint64)
	for seed := range uint64(10) {
		script := drawScript(rand.New(rand.NewPCG(seed, 0)))
		var want []string
		synctest.Test(t, func(t *testing.T) {
			var end seawall.Snapshot
			want, end = play(t, "Run", script)
			for outcome, n := range end.Attempts {
				outcomes[outcome] += n
			}
			for by, n := range end.Refusals {
				refusals[by] += n
			}
		})
		for _, path := range []string{"Do", "Hold", "DoHedged", "HoldHedged", "transport", "DoOn", "Gates/Run", "Gates/Hold", "Gates/transport"} {
			synctest.Test(t, func(t *testing.T) {
				got, _ := play(t, path, script)
				for i := range want {
					require.Equal(t, want[i], got[i], "seed %d, %s, call %d", seed, path, i)
				}
			})
		}
	}
	for outcome, n := range outcomes {
		assert.True(t, n > 0 || outcome == policy.Panicked, "no attempt was %v", outcome)
	}
	assert.Positive(t, min(refusals[policy.ByBreaker], refusals[policy.ByBudget], refusals[policy.ByRateLimit]))
}
