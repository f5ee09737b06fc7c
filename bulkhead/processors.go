package bulkhead

import (
	"context"
	"runtime"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/backlog"
	"github.com/seawall-go/seawall/internal/rules/overload"
	"github.com/seawall-go/seawall/internal/steps"
)

const (
	// A limit for the processors steers the wait for one to this.
	processorTarget = 50 * time.Millisecond
	// It starts at this many requests for each, beside those that wait for something else.
	requestsPerProcessor = 4
)

// forServer is a Bulkhead as the [steps.Gate] of a server.
type forServer struct{ asSteps }

// Admit also looks at the scheduler. A short handler that only computes ends before
// the next request reaches the Bulkhead. So during a backlog each admitted request
// goes to the back of the scheduler's queue once: the requests in that queue then
// arrive first, and the wait for them is measured.
func (b *forServer) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	permit, waited, err := b.acquire(ctx, r)
	// A limit keeps the backlog short, and would otherwise take it for none.
	if reading := b.backlog.Look(r.Now); err == nil && (reading != nil || b.holdsAll.Load()) {
		start := clock.Now()
		runtime.Gosched()
		b.noteWait(reading, start, clock.Now())
	}
	return steps.Admission{Permit: permit, Waited: waited}, err
}

func (b *Bulkhead) noteWait(reading *backlog.Reading, start, end clock.Instant) {
	b.mu.Lock()
	defer b.unlock()
	switch running := b.running.Load(); {
	case b.holdsAll.Load():
		b.steer(overload.Sample{Start: seconds(start), End: seconds(end), InFlight: float64(running)})
		b.admitWaiters()
	case reading != nil && reading.HasLasted && end.Sub(start) > processorTarget && b.adaptive.limit == nil && b.config.Load().isAdaptive():
		set := overload.Server
		set.TargetShare = 0 // The target never rises: no wait for a processor is a handler's own latency.
		limit := overload.NewLimit(&set, "requests waited for a processor", 0, processorTarget.Seconds(), assumedTimeout.Seconds(), seconds(end))
		limit.Scale(float64(max(int(running)-reading.Waiting, 0) + requestsPerProcessor*reading.Processors))
		limit.Hold = limit.Wait // The target says nothing of how long a handler takes.
		b.impose(limit, nil)
	}
}
