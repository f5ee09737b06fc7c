package bulkhead

import (
	"sync/atomic"

	"github.com/seawall-go/seawall/policy"
)

// A learner finds the dependency's capacity. A timeout halves the limit, once
// for each round of attempts, and a success adds one.
type learner struct {
	round   atomic.Uint64
	learned atomic.Int64 // Zero is no limit.
}

func (l *learner) permit() policy.Permit { return policy.Permit(l.round.Load()) }

func (l *learner) limit() int64 {
	if learned := l.learned.Load(); learned > 0 {
		return learned
	}
	return unlimited
}

func (b *Bulkhead) learn(permit policy.Permit, result policy.Result) {
	l := &b.learner
	if result.Outcome != policy.TimedOut && l.learned.Load() == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case result.Outcome == policy.TimedOut && permit == l.permit():
		l.round.Add(1)
		l.learned.Store(max(min(l.limit(), b.running.Load())/2, 1))
	case result.Outcome.IsSuccess() && l.learned.Load() > 0:
		l.learned.Store(min(l.learned.Load()+1, unlimited))
	}
	b.applyLimit()
}
