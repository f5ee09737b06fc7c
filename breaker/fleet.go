package breaker

import "time"

func (b asSteps) Evidence() float64 {
	cfg := b.lock()
	defer b.unlock()
	if b.state() != Closed {
		return 1
	}
	switch streak := &b.history.streak; {
	case cfg.ConsecutiveFailures > 0:
		return min(float64(streak.attempts)/float64(cfg.ConsecutiveFailures), 1)
	case cfg.hasDefaultRule():
		return streak.evidence(b.usual.gap.Get())
	}
	return 0
}

func (b asSteps) Follow(d time.Duration, reason string) { b.openFor(d, reason, true) }

func (b asSteps) Recover(reason string) {
	b.lock()
	defer b.unlock()
	if b.state() != ForcedOpen {
		b.close(reason)
	}
}
