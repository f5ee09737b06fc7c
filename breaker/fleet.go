package breaker

// Evidence says how near the breaker is to opening, for a package that pools
// what many instances have seen. It is 0 after a success, rises with each
// failure in a row if such a streak can open the breaker, and is 1 while the
// breaker is not closed.
func (b *Breaker) Evidence() float64 {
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

// Recover closes the breaker on evidence from elsewhere, as a probe would.
// Unlike [Breaker.Reset], it leaves a forced breaker open, and keeps what was
// learned of how flaky the dependency is.
func (b *Breaker) Recover(reason string) {
	b.lock()
	defer b.unlock()
	if b.state() != ForcedOpen {
		b.close(reason)
	}
}
