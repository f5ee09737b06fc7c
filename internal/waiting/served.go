package waiting

// served knows how many calls the dependency serves at once. A failure among fewer
// than that is no sign of a full server, whatever its cause.
type served struct {
	atOnce float64
	// spare counts such failures. As many again are to be expected in slots that are new.
	spare int
}

// succeeded is told how many attempts succeeded while one ran, itself included.
func (s *served) succeeded(together uint64) {
	s.atOnce += (float64(together) - s.atOnce) / 8
}

// explains reports whether a failure, with so many other attempts running, is likely
// not caused by load.
func (s *served) explains(wasQuick bool, running int, w *window) bool {
	switch {
	case wasQuick && running < int(s.atOnce+0.5):
		s.spare = min(s.spare+1, w.size)
		s.atOnce -= 1.0 / 32 // If it is too high, refusals bring it down.
	case w.round.grows && s.spare > 0:
		s.spare--
	default:
		return false
	}
	return true
}
