package bulkhead

import (
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/policy"
)

const (
	// The slow line lies this far along the way from the usual latency to the
	// timeout. The alarm comes early, because a fleet needs the time; after it,
	// only latency that threatens the timeout counts.
	alarmShare, steerShare = 0.2, 0.5

	// With a crowd of attempts in flight, one round of them is strong evidence.
	// With fewer, this may be one client of a thousand, which sees very little.
	crowd = 16
)

// A learner watches a dependency, and limits attempts only during an episode of
// trouble. Until then it takes no lock.
type learner struct {
	// Permits number the attempts, so that they say which started first.
	issued, lastFast atomic.Uint64
	baseline         baseline
	episode          atomic.Pointer[episode] // Nil while there is no limit.
	// disarmed holds the early alarm back from the end of an episode until a quick
	// answer, or a dependency that stays a little slow would raise it for ever.
	disarmed atomic.Bool

	tail tail // Guarded by the Bulkhead's mu, as are changes to episode.
}

// A sample is a finished attempt, as the learner sees it.
type sample struct {
	permit   policy.Permit
	latency  time.Duration
	inFlight int64 // This attempt included.
	line     time.Duration
	answered bool // The dependency did its work.
	slow     bool
	hurried  bool // It had less time than others do.
}

func (l *learner) permit() policy.Permit { return policy.Permit(l.issued.Add(1)) }

// limit needs mu.
func (l *learner) limit() int64 {
	if e := l.episode.Load(); e != nil {
		return e.limit()
	}
	return unlimited
}

func (b *Bulkhead) learn(permit policy.Permit, result policy.Result) {
	if result.Outcome == policy.Refused || result.Outcome == policy.Ignored {
		return
	}
	l := &b.learner
	e := l.episode.Load()
	s := sample{permit: permit, latency: result.Latency, inFlight: b.running.Load(), answered: result.Outcome.IsSuccess()}
	l.baseline.noteTimeout(result.Timeout)
	s.hurried = result.Timeout > 0 && result.Timeout < l.baseline.allowed()
	s.line = l.slowLine(e, &s)
	// The first answer has nothing to be slower than.
	s.slow = result.Outcome == policy.TimedOut || s.latency > s.line && (l.baseline.isKnown() || !s.answered)
	if s.answered {
		l.baseline.learn(s.latency, s.slow)
		if !s.slow && uint64(permit) > l.lastFast.Load() {
			l.lastFast.Store(uint64(permit))
		}
		if l.disarmed.Load() && l.baseline.isQuick(s.latency) {
			l.disarmed.Store(false)
		}
	}

	// A queue delays everyone behind it, so an attempt that a later one has
	// overtaken was slow for reasons of its own.
	queueing := s.slow && uint64(permit) > l.lastFast.Load()
	// A server that bounds its queue fails calls long before they near the timeout.
	buckling := result.Outcome == policy.Failed && e.size(s.inFlight) >= crowd && l.baseline.isBuckling()
	if e != nil || queueing || buckling {
		b.steer(&s, queueing, buckling)
	}
}

// slowLine returns the latency above which an attempt is slow.
func (l *learner) slowLine(e *episode, s *sample) time.Duration {
	share := steerShare
	if e == nil && s.answered && !l.disarmed.Load() {
		share = alarmShare
	}
	line := l.baseline.line(share, e.size(s.inFlight) >= crowd)
	if e != nil && s.answered && e.buckled.Load() {
		return min(line, l.baseline.sluggishLine())
	}
	return line
}

// steer begins an episode, takes it a step further, or ends it.
func (b *Bulkhead) steer(s *sample, queueing, buckling bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	l := &b.learner
	e := l.episode.Load()
	if e == nil {
		alarm := buckling || queueing && l.tail.isSurprising(s.permit, policy.Permit(l.lastFast.Load()))
		if !alarm {
			return
		}
		e = newEpisode(&l.baseline, s.inFlight)
		l.episode.Store(e)
	}
	if buckling {
		e.buckled.Store(true)
	}
	e.observe(s, policy.Permit(l.issued.Load()), b.queued.Load())
	if e.isOver() {
		l.endEpisode()
	}
	b.applyLimit()
}

// endEpisode needs mu.
func (l *learner) endEpisode() {
	l.disarmed.Store(true)
	l.episode.Store(nil)
}
