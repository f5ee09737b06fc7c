package seawall

import (
	"context"
	"slices"
	"time"

	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type (
	pipelineHandle = steps.Handle[steps.Pipeline]
	attemptHandle  = steps.Handle[steps.Attempt]
)

// pipelineSteps implements [steps.Pipeline].
type pipelineSteps struct{ *Pipeline }

func (p pipelineSteps) Degraded(ctx context.Context, cause error, age time.Duration) {
	p.counters.degraded.Add(1)
	p.notify(ctx, policy.Event{Kind: policy.EventFallback, Delay: age, Err: cause})
}

func (p pipelineSteps) HasLongQueue() bool {
	return slices.ContainsFunc(p.current().gates, func(g gate) bool { return g.bulkhead != nil && g.bulkhead.HasLongQueue() })
}

// attemptSteps implements [steps.Attempt].
type attemptSteps struct{ *Attempt }

func (a attemptSteps) After(d time.Duration, w steps.Waker) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch a.after = w; {
	case a.finished:
	case a.timer == nil:
		a.timer = time.AfterFunc(d, a.expire)
	default:
		a.timer.Reset(d)
	}
}
