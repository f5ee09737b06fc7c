package bulkhead

import (
	"context"

	"github.com/seawall-go/seawall/internal/rules/overload"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type handle = steps.Handle[steps.Bulkhead]

// asSteps implements [steps.Bulkhead].
type asSteps struct {
	*Bulkhead
	set *overload.Settings
}

func (b *asSteps) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	permit, waited, err := b.acquire(ctx, r)
	return steps.Admission{Permit: permit, Waited: waited}, err
}

// Answered leaves a stream in a fixed limit until its end. An adaptive limit is
// about waiting for answers, and stops counting it: streams that never end would
// shut out every new call.
func (b *asSteps) Answered(permit policy.Permit, result policy.Result) policy.Permit {
	if permit == streaming || !b.config.Load().isAdaptive() {
		return permit
	}
	b.streams.Add(1)
	b.release(b.set, permit, &result)
	return streaming
}

func (b *asSteps) Release(permit policy.Permit, result policy.Result) {
	b.release(b.set, permit, &result)
}

func (b *asSteps) ForServer() steps.Gate { return &forServer{asSteps{b.Bulkhead, &overload.Server}} }

func (b *asSteps) Strained() bool {
	limit := int64(b.config.Load().MaxConcurrent)
	return b.isLimited.Load() || b.isSlow.Load() || b.queued.Load() > 0 || limit > 0 && b.running.Load() >= limit
}

func (b *asSteps) HasLongQueue() bool {
	if b.queued.Load() == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.adaptive.state != Shedding
}
