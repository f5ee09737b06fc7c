package bulkhead

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/route"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// Trouble on one route, such as a slow dependency or an overloaded pool, must not
// get the others refused, nor be hidden by their quick answers. So each route has
// an adaptive Bulkhead of its own, in front of the server's.

type routes struct {
	table    atomic.Pointer[[route.Slots]atomic.Pointer[Bulkhead]]
	watching atomic.Int64 // How many are in that state.
	// The route of the latest slow answer, and when one from another route last started.
	slowSlot, severalFrom atomic.Int64
}

// Requests that reach our own timeout after this long may be long polls, and start no limit.
const shortestPoll = 5 * time.Second

// The permit of a request on a route has this bit, and the slot in place of the last digits of its start.
const onRoute policy.Permit = 1 << 63

func (b asSteps) AdmitInbound(ctx context.Context, r steps.Request, slot route.Slot) (steps.Admission, error) {
	if !b.baseline.isServer.Load() {
		b.baseline.isServer.Store(true)
	}
	cfg := b.config.Load()
	if !cfg.isAdaptive() || r.Has(steps.GivesWay) {
		admission, err := b.Admit(ctx, r)
		admission.Yield = err == nil && b.shouldYield(r.Now, b.Bulkhead)
		return admission, err
	}
	own := b.ofRoute(slot, cfg)
	start, first, err := own.acquire(ctx, r.Now, r.Wait)
	if err != nil {
		return steps.Admission{Waited: first}, err
	}
	// An adaptive limit's permit is the time at which it was given.
	start, second, err := b.acquire(ctx, clock.Instant(start), r.Wait-max(clock.Instant(start).Sub(r.Now), 0))
	admission := steps.Admission{Waited: first || second}
	if err != nil {
		own.free()
		return admission, err
	}
	admission.Permit, admission.Yield = onRoute|start-start%route.Slots|policy.Permit(slot), b.shouldYield(r.Now, own)
	return admission, nil
}

// releaseOnRoute tells the server first, since its limit makes the route's needless.
func (b *Bulkhead) releaseOnRoute(permit policy.Permit, result policy.Result) {
	slot := permit % route.Slots
	start := permit - onRoute - slot
	if result.Outcome.IsSuccess() && !b.baseline.isQuick(result.Latency) {
		if last := b.routes.slowSlot.Swap(int64(slot) + 1); last != 0 && last != int64(slot)+1 {
			raise(&b.routes.severalFrom, clock.Instant(start))
		}
	}
	b.Release(start, result)
	b.routes.table.Load()[slot].Load().Release(start, result)
}

// ofRoute returns a route's Bulkhead, with the server's settings.
func (b *Bulkhead) ofRoute(slot route.Slot, cfg *Config) *Bulkhead {
	if b.routes.table.Load() == nil {
		b.routes.table.CompareAndSwap(nil, new([route.Slots]atomic.Pointer[Bulkhead]))
	}
	entry := &b.routes.table.Load()[slot]
	if entry.Load() == nil {
		made := &Bulkhead{server: b}
		made.config.Store(cfg)
		made.limit.Store(unlimited)
		made.baseline.isServer.Store(true)
		entry.CompareAndSwap(nil, made)
	}
	own := entry.Load()
	if own.config.Load() != cfg {
		own.config.Store(cfg)
	}
	return own
}

// mayLimit says which Bulkhead may start a limit. The server's does if several
// routes have answered slowly since any answered quickly, and otherwise the route's.
func (b *Bulkhead) mayLimit(s sample) bool {
	server := cmp.Or(b.server, b)
	quickFrom := server.baseline.quickFrom.Load()
	isServers := s.answered && int64(s.start) >= quickFrom && server.routes.severalFrom.Load() > quickFrom
	if b.server == nil {
		return isServers || b.routes.table.Load() == nil
	}
	return !isServers && server.limit.Load() == unlimited && (s.answered || s.expired || s.latency < shortestPoll)
}

// noteRouteState needs mu, and follows each change of state. A limit starts by watching.
func (b *Bulkhead) noteRouteState() {
	isWatching := b.limiter.state == Watching
	switch {
	case b.server == nil:
	case isWatching:
		b.server.routes.watching.Add(1)
	case b.limiter.isCounted:
		b.server.routes.watching.Add(-1)
	}
	b.limiter.isCounted = isWatching
}

// describe returns a reason as operators see it.
func (b *Bulkhead) describe(reason string) string {
	if b.server != nil {
		return "on one route, " + reason
	}
	return reason
}

// addRoutes adds the routes' waiters to s, and shows the route whose state is worse than the server's.
func (b *Bulkhead) addRoutes(s Snapshot) Snapshot {
	table := b.routes.table.Load()
	for slot := 0; table != nil && slot < len(table); slot++ {
		own := table[slot].Load()
		if own == nil || own.limit.Load() == unlimited {
			continue
		}
		its := own.Snapshot()
		if s.Queued += its.Queued; its.State > s.State && s.Config.isAdaptive() {
			s.State, s.Reason, s.Limit, s.Baseline, s.Target = its.State, its.Reason, its.Limit, its.Baseline, its.Target
		}
	}
	return s
}
