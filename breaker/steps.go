package breaker

import (
	"context"

	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

func init() { steps.OfBreaker = func(b any) steps.Breaker { return asSteps{b.(*Breaker)} } }

// asSteps implements [steps.Breaker].
type asSteps struct{ *Breaker }

func (b asSteps) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	permit, probeCtx, err := b.admit(ctx, r)
	return steps.Admission{Permit: permit, Context: probeCtx}, err
}

// Answered counts the success now, so that neither a streak of failures nor a
// probe waits for the end of a stream.
func (b asSteps) Answered(permit policy.Permit, result policy.Result) policy.Permit {
	isProbe := phase(permit).state() == HalfOpen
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

func (b asSteps) Refusal(context.Context, steps.Request) error {
	if o := b.outage.Load(); o != nil && o.err.State != HalfOpen {
		return o.refusal(b.config.Load())
	}
	return nil
}

func (b asSteps) IsClosed() bool { return b.State() == Closed }
