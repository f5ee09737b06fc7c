package breaker

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type handle = steps.Handle[steps.Breaker]

// asSteps implements [steps.Breaker].
type asSteps struct{ *Breaker }

func (b asSteps) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	return b.admit(ctx, r)
}

// Answered counts the success now, so that neither a streak of failures nor a
// probe waits for the end of a stream.
func (b asSteps) Answered(permit policy.Permit, result policy.Result) policy.Permit {
	isProbe := phaseOf(permit).state() == HalfOpen
	if b.owed.Load() && b.owed.Swap(false) && !isProbe {
		result.Outcome = policy.Ignored
	}
	if b.Release(permit, result); !isProbe {
		return permit
	}
	if p := phase(b.phase.Load()); p.state() == Closed {
		return policy.Permit(p)
	}
	return 0
}

func (b asSteps) Refusal(ctx context.Context, r steps.Request) error {
	if o := b.outage.Load(); o != nil && o.err.State != HalfOpen && !o.invites(ctx, r, b.latestStart(clock.Now(), r)) {
		return o.refusal(b.config.Load())
	}
	return nil
}

func (b asSteps) Usual() time.Duration { return b.usual.latency.Get() }

func (b asSteps) IsClosed() bool { return b.State() == Closed }
