package seawallredis

import (
	"math"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/ratelimit"
)

var quotaScript = newScript("quota")

// A sharedQuota leases a Pipeline's tokens from the fleet's bucket, an
// interval's worth at a time. They reach the local limiter evenly, as a rate.
//
// Rates here are fractions of the configured Rate, and amounts are seconds of
// it, so instances whose settings differ during a reload still add up.
type sharedQuota struct {
	fleet    *Fleet
	pipeline *seawall.Pipeline
	keys     []string
	leaving  bool

	limiter  *ratelimit.Limiter
	last     ratelimit.Snapshot
	lookedAt time.Time
	demand   float64 // Smoothed.
	spent    float64 // Since joining.

	version   int64   // Of the fleet's bucket, which changes when Redis loses it.
	share     float64 // Smoothed: what to live on without Redis. Zero before the first lease.
	holders   float64
	tokensDue time.Time // When a new instance takes its part of the tokens; then zero.
}

func newSharedQuota(f *Fleet, p *seawall.Pipeline) *sharedQuota {
	return &sharedQuota{fleet: f, pipeline: p, keys: f.config.keys(p.Name(), "quota", "quota:holders")}
}

type quotaReport struct {
	header
	Version int64   `json:"version"`
	Want    float64 `json:"want"`
	Demand  float64 `json:"demand"`
	Spent   float64 `json:"spent"`
	Share   float64 `json:"share"`
	Burst   float64 `json:"burst"`
	Horizon float64 `json:"horizon"` // Seconds over which a surplus or a debt is worked off.
}

type quotaAnswer struct {
	Version int64   `json:"version"`
	Lease   float64 `json:"lease"`
	Share   float64 `json:"share"`
	Holders float64 `json:"holders"`
	Tokens  float64 `json:"tokens"`
}

func (q *sharedQuota) ask() *request {
	if !q.look() {
		return nil
	}
	own, config := q.last, q.fleet.config
	rate, interval := own.Config.Rate, config.Interval.Seconds()
	// Callers who wait ask only as fast as they are served, and hide their demand.
	headroom := 1.2
	if own.Waiting > 0 {
		headroom = 2
	}
	refill := max(float64(own.Lease.Burst)+float64(own.Owed)-own.Tokens, 0) / rate / (2 * interval)
	if !q.tokensDue.IsZero() {
		refill = 0
	}
	report := quotaReport{
		header:  header{ID: q.fleet.id, Lapse: config.lapse().Milliseconds(), Leaving: q.leaving},
		Version: q.version, Want: min(headroom*q.demand+refill, 1), Demand: q.demand, Spent: q.spent, Share: q.share,
		Burst: float64(own.Config.Burst) / rate, Horizon: max(4*interval, 10/rate),
	}
	return newRequest(quotaScript, q.keys, report, func(fleet quotaAnswer) bool {
		q.hear(fleet)
		return false
	})
}

func (q *sharedQuota) hear(fleet quotaAnswer) {
	share := max(fleet.Share, 0.1/fleet.Holders)
	if makesRoom := fleet.Holders > q.holders && share < q.share; q.share > 0 && !makesRoom {
		share = smooth(q.share, share)
	}
	q.divideTokens(fleet, share)
	q.version, q.share = fleet.Version, share
	q.lease(max(fleet.Lease, 0.02/fleet.Holders), share)
}

// divideTokens keeps a new instance from adding a Burst of its own. The others give
// up its part when they see it, and it takes that part once all have had a round.
func (q *sharedQuota) divideTokens(fleet quotaAnswer, share float64) {
	// A smaller burst spills the rest.
	keep := func(tokens float64) { steps.Of(q.limiter).SetLease(0, max(int(tokens), 1)) }
	inFleet, least := fleet.Tokens*q.last.Config.Rate, q.leastBurst(share)
	switch {
	case q.version == 0 && fleet.Holders == 1:
		keep(inFleet)
	case q.version == 0:
		keep(min(inFleet, least))
		q.tokensDue = time.Now().Add(q.fleet.config.Interval * 5 / 4)
	case !q.tokensDue.IsZero() && time.Now().After(q.tokensDue):
		q.tokensDue = time.Time{}
		q.lease(share, share)
		steps.Of(q.limiter).Grant(int(inFleet / fleet.Holders))
	case fleet.Holders > q.holders:
		keep(max(q.last.Tokens*q.holders/fleet.Holders, least))
	}
	// It falls slowly, so that those who return after a flush are not taken for new.
	q.holders = max(fleet.Holders, q.holders-1)
}

// look measures demand and spending, and reports whether there is a Rate to share.
func (q *sharedQuota) look() bool {
	limiter := q.pipeline.RateLimiter()
	if limiter != q.limiter {
		q.release()
	}
	if limiter == nil {
		return false
	}
	now, last := limiter.Snapshot(), q.last
	if now.Config.Rate == 0 {
		q.release()
		return false
	}
	if q.limiter != nil {
		elapsed := max(time.Since(q.lookedAt), q.fleet.config.Interval/2).Seconds()
		// Both fall when a cost is settled for less. Redis keeps the highest total that
		// it has seen, so what came back is set against the instance's later spending.
		asked, spent := float64(int64(now.Asked-last.Asked)), float64(int64(now.Spent-last.Spent))
		q.demand = max(smooth(q.demand, min(asked/now.Config.Rate/elapsed, 2)), 0)
		q.spent += spent / now.Config.Rate
	}
	q.limiter, q.last, q.lookedAt = limiter, now, time.Now()
	return true
}

func smooth(average, sample float64) float64 { return (average + sample) / 2 }

func (q *sharedQuota) lease(rate, share float64) {
	config := q.last.Config
	burst := max(share*float64(config.Burst), q.leastBurst(share))
	steps.Of(q.limiter).SetLease(rate*config.Rate, min(int(burst), config.Burst))
}

// With room for one token only, what accrues while it waits for a caller is lost.
// A little more also carries an instance over chance bunches of calls.
func (q *sharedQuota) leastBurst(share float64) float64 {
	return min(math.Ceil(share*q.last.Config.Rate)+1, 5)
}

func (q *sharedQuota) alone() {
	share := q.share
	if share == 0 {
		share = 1 / float64(q.fleet.roll.size)
	}
	q.lease(share, share)
}

// release gives the limiter its whole limit back.
func (q *sharedQuota) release() {
	if q.limiter != nil {
		steps.Of(q.limiter).SetLease(0, 0)
		q.limiter = nil
	}
}
