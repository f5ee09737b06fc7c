package breaker

func (b asSteps) Evidence() float64 {
	cfg := b.lock()
	defer b.unlock()
	if b.state() != Closed {
		return 1
	}
	if limit := b.history.streakLimit(cfg); limit > 0 {
		return min(float64(b.history.streak)/float64(limit), 1)
	}
	return 0
}

func (b asSteps) Recover(reason string) {
	b.lock()
	defer b.unlock()
	if b.state() != ForcedOpen {
		b.close(reason)
	}
}
