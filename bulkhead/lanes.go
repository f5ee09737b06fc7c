package bulkhead

import (
	"cmp"
	"iter"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/latency"
	"github.com/seawall-go/seawall/internal/rules/overload"
	"github.com/seawall-go/seawall/internal/rules/route"
	"github.com/seawall-go/seawall/policy"
)

// assumedTimeout stands in where an attempt has none.
const assumedTimeout = 10 * time.Second

// A lane is what an adaptive bulkhead knows of one route.
type lane struct {
	running atomic.Int64
	isHeld  atomic.Bool // The limit applies to it.
	// An answer quicker than calmBelow, soon after the last sample, is only counted.
	calmBelow, sampledAt, skipped atomic.Int64

	// These need the Bulkhead's mu.
	watch overload.Watch
	set   *overload.Settings
}

type lanes struct {
	other lane
	named atomic.Pointer[[route.Slots]atomic.Pointer[lane]]
}

func (l *lanes) get(slot route.Slot) *lane {
	if slot == route.Other {
		return &l.other
	}
	if l.named.Load() == nil {
		l.named.CompareAndSwap(nil, new([route.Slots]atomic.Pointer[lane]))
	}
	entry := &l.named.Load()[slot]
	if entry.Load() == nil {
		entry.CompareAndSwap(nil, new(lane))
	}
	return entry.Load()
}

func (l *lanes) all() iter.Seq[*lane] {
	return func(yield func(*lane) bool) {
		named, goesOn := l.named.Load(), yield(&l.other)
		for slot := 0; goesOn && named != nil && slot < len(named); slot++ {
			if lane := named[slot].Load(); lane != nil {
				goesOn = yield(lane)
			}
		}
	}
}

// holds reports whether a limit applies to a route.
func (b *Bulkhead) holds(slot route.Slot) bool {
	return b.isLimited.Load() && (b.holdsAll.Load() || b.lanes.get(slot).isHeld.Load())
}

func hasTimedOut(result *policy.Result) bool {
	return result.Outcome == policy.TimedOut || result.Overdue
}

// isNews reports whether an attempt is worth the lock.
func (b *Bulkhead) isNews(permit policy.Permit, result *policy.Result) bool {
	if hasTimedOut(result) || !result.Outcome.IsSuccess() || result.Latency == 0 {
		return hasTimedOut(result) && result.Latency > 0
	}
	lane, end := b.lanes.get(route.Slot(permit)), clock.Instant(permit).Add(result.Latency)
	if int64(result.Latency) >= lane.calmBelow.Load() || end.Sub(clock.Instant(lane.sampledAt.Load())).Abs() >= latency.SampleGap {
		return true
	}
	lane.skipped.Add(1)
	return false
}

// learn gives a sample to its route, and to the limit if that holds the route. It needs mu.
func (b *Bulkhead) learn(set *overload.Settings, permit policy.Permit, result *policy.Result, inFlight int64) {
	a, lane, start := &b.adaptive, b.lanes.get(route.Slot(permit)), clock.Instant(permit)
	s := overload.Sample{
		Start: seconds(start), End: seconds(start) + result.Latency.Seconds(), Timeout: cmp.Or(result.Timeout, assumedTimeout).Seconds(),
		InFlight: float64(inFlight), Weight: 1, TimedOut: hasTimedOut(result), MayRetry: result.Outcome == policy.TimedOut, IsFirst: result.Attempt <= 1,
	}
	if !s.TimedOut && int64(result.Latency) < lane.calmBelow.Load() {
		s.Weight += float64(lane.skipped.Swap(0))
	}
	lane.set, a.latest = set, lane
	switch {
	case lane.watch.Excuses(set, s) || b.holdsAll.Load() || !b.config.Load().isAdaptive():
	case lane.isHeld.Load():
		lane.isHeld.Store(lane.watch.Note(s) || lane == a.cause)
		s.InFlight = max(s.InFlight, float64(len(a.slots)+1))
		b.steer(s)
	default:
		if limit := lane.watch.Observe(set, s); limit != nil && a.limit == nil {
			b.holdSlowRoutes(limit, lane)
		} else if limit != nil {
			lane.isHeld.Store(true)
			a.limit.Join(limit)
		}
	}
	b.isSlow.Store(lane.watch.IsSlow())
	lane.sampledAt.Store(int64(start.Add(result.Latency)))
	if lane.calmBelow.Store(0); !lane.isHeld.Load() {
		lane.calmBelow.Store(int64(duration(lane.watch.CalmBelow(set))))
	}
}

// holdSlowRoutes starts a limit. It holds its cause to the end, and other routes while they are slow.
func (b *Bulkhead) holdSlowRoutes(limit *overload.Limit, cause *lane) {
	var heldRate float64
	for lane := range b.lanes.all() {
		if lane == cause || lane.set != nil && lane.watch.Recheck(lane.set) {
			lane.isHeld.Store(true)
			heldRate += lane.watch.Rate()
		} else if lane.watch.Rate() > 0 {
			b.adaptive.sparesRoutes = true
		}
	}
	limit.Scale(heldRate / cause.watch.Rate())
	b.impose(limit, cause)
}

func seconds(i clock.Instant) float64 { return time.Duration(i).Seconds() }
func duration(seconds float64) time.Duration {
	return time.Duration(seconds * float64(time.Second)).Round(time.Microsecond)
}
