package balance

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

const (
	// One failure may be the call's fault. After this many misses, failing members only get probes.
	mostMisses = 5
	// The whole set then makes one probe in this many calls, or in retestEvery if that is sooner.
	callsPerProbe = 40
	// A member with a small share is also tried this often, so that it can show that it has healed.
	retestEvery = 10 * time.Second
	// draws bounds the search for a member at random.
	draws = 6
)

// Tried holds the ids of the last four members that a call has used. Its hedges share it.
type Tried struct{ ids atomic.Uint64 }

// A choice is the work of one Choose.
type choice struct {
	*roster
	set   *Set
	tried uint64
	now   clock.Instant
	luck  rand.PCG
}

// Choose returns the member for an attempt that starts now. It never refuses:
// when every member fails, that is for the Pipeline's breaker to do.
func (s *Set) Choose(tried *Tried, now clock.Instant) Pick {
	c := choice{roster: s.roster.Load(), set: s, tried: tried.ids.Load(), now: now}
	const spread = 0x9e3779b97f4a7c15 // PCG starts alike from neighbouring seeds.
	var pick Pick
	if c.tried == 0 {
		turn := s.turn.Add(1)
		c.luck.Seed(turn*spread, turn)
		pick = c.first(turn)
	} else {
		c.luck.Seed((s.turn.Load()+c.tried)*spread, uint64(now))
		pick, _ = c.another().admit()
	}
	tried.ids.Store(c.tried<<16 | uint64(pick.Member.id))
	pick.Member.started.Add(1)
	return pick
}

// first chooses for a call's first attempt. Members take turns, and one loses its
// turn to a random other that has fewer attempts in flight.
func (c *choice) first(turn uint64) Pick {
	m := c.all[turn%uint64(len(c.all))]
	isPaced := c.set.misses.Load() >= mostMisses && c.wellCount.Load() > 0
	if isPaced {
		if pick, ok := c.probe(turn); ok {
			return pick
		}
	}
	isOut := m.isOut.Load()
	switch {
	case isPaced && !m.isWell():
		m = nil
	case isOut: // Its breaker decides.
	case c.accepts(m):
		m = c.lessBusy(m)
	case m.busy() > 0 || c.now.Sub(clock.Instant(m.heardAt.Load())) < retestEvery:
		m = nil
	}
	if m != nil {
		if pick, ok := m.admit(); ok {
			pick.IsProbe = isOut
			return pick
		}
	}
	pick, _ := c.substitute().admit()
	return pick
}

// probe takes the failing members in turn, at one pace for the whole set, so that
// many of them cost no more calls than one does.
func (c *choice) probe(turn uint64) (pick Pick, ok bool) {
	s, last, failing := c.set, c.set.probedTurn.Load(), c.failing()
	isDue := turn >= last+callsPerProbe || c.now.Sub(clock.Instant(s.probedAt.Load())) >= retestEvery
	isTooOften := int64(turn-last)*int64(failing) < 2*int64(len(c.all)) // At most half as often as their turns come.
	if !isDue || isTooOften || !s.probedTurn.CompareAndSwap(last, turn) {
		return pick, false
	}
	s.probedAt.Store(int64(c.now))
	if m := c.sorted[len(c.all)-1-int(s.probes.Add(1)%uint64(failing))].Load(); m.busy() == 0 {
		pick, ok = m.admit()
	}
	pick.IsProbe = true
	return pick, ok
}

// another chooses for a retry or a hedge. Once several members fail, those that
// have not been tried lately may be down too, so it prefers one that has just answered.
func (c *choice) another() *Member {
	if m := c.set.lastGood.Load(); m != nil && c.failing() > 1 && m.isWell() && !m.hasLeft.Load() && !c.hasTried(m) && c.accepts(m) {
		return m
	}
	return c.substitute()
}

// substitute returns a well member that the call has not tried, or else the least bad.
func (c *choice) substitute() *Member {
	for range draws {
		if m := c.draw(); m != nil && c.accepts(m) {
			return c.lessBusy(m)
		}
	}
	return c.leastBad()
}

// lessBusy returns m, or a random well member with fewer attempts in flight. One
// that has just said no is idle only because that is quick, and must not gain by it.
// Nor must one that is full: it may have few in flight only because it is near.
func (c *choice) lessBusy(m *Member) *Member {
	inFlight := m.busy()
	if inFlight == 0 {
		return m
	}
	for range draws {
		if other := c.draw(); other != nil && other != m && !other.saidNo.Load() && other.share.Load() == fullShare {
			if other.busy() < inFlight && !other.isFull(c.now) {
				return other
			}
			break
		}
	}
	return m
}

// draw returns a random well member, or nil if the call has tried it or there is none.
func (c *choice) draw() *Member {
	if count := c.wellCount.Load(); count > 0 {
		if m := c.sorted[c.below(int(count))].Load(); !c.hasTried(m) {
			return m
		}
	}
	return nil
}

// leastBad looks at every member, which is needed only when hardly any is well.
// A member that has failed only this call is better than one that keeps failing.
func (c *choice) leastBad() (best *Member) {
	least, start, lastGood := math.Inf(1), c.below(len(c.all)), c.set.lastGood.Load()
	for i := range c.all {
		m := c.all[(start+i)%len(c.all)]
		badness := float64(m.streak.Load()) + (1-m.Share())/2
		switch {
		case m.isOut.Load():
			badness += math.MaxInt32
		case c.hasTried(m):
			badness += 1.75
		case m == lastGood:
			badness -= 0.125
		}
		if badness < least {
			best, least = m, badness
		}
	}
	return best
}

// accepts is true as often as m's share says.
func (c *choice) accepts(m *Member) bool {
	share := m.share.Load()
	return share == fullShare || c.below(fullShare) < int(share)
}

func (c *choice) hasTried(m *Member) bool {
	for ids := c.tried; ids != 0; ids >>= 16 {
		if uint16(ids) == m.id {
			return true
		}
	}
	return false
}

func (c *choice) below(n int) int {
	high, _ := bits.Mul64(c.luck.Uint64(), uint64(n))
	return int(high)
}
