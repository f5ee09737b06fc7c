package bulkhead

import (
	"context"

	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type handle = steps.Handle[steps.Bulkhead]

// asSteps implements [steps.Bulkhead].
type asSteps struct{ *Bulkhead }

func (b asSteps) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	if r.Has(steps.GivesWay) {
		permit, err := b.acquireSpare(ctx, r.Now)
		return steps.Admission{Permit: permit}, err
	}
	permit, waited, err := b.acquire(ctx, r.Now, r.Wait)
	return steps.Admission{Permit: permit, Waited: waited}, err
}

// Answered leaves a stream in a fixed limit until its end. An adaptive limit is
// about waiting for answers, and stops counting it: streams that never end would
// shut out every new call.
func (b asSteps) Answered(permit policy.Permit, result policy.Result) policy.Permit {
	if permit == streaming || !b.config.Load().isAdaptive() {
		return permit
	}
	b.streams.Add(1)
	b.Release(permit, result)
	return streaming
}

func (b asSteps) Strained() bool { return b.queued.Load() > 0 || b.running.Load() >= b.limit.Load() }

func (b asSteps) HasLongQueue() bool {
	if b.routes.watching.Load() > 0 {
		return true
	}
	if b.queued.Load() == 0 {
		return false
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.limiter.state != Shedding
}
