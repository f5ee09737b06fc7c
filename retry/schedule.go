package retry

import (
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/policy"
)

// A schedule is one call's place in its sequence of waits.
type schedule struct{ waits backoff.BackOff }

// next returns the wait before the next attempt, or why there should be none.
func (s *schedule) next(cfg *Config, last policy.Result, left time.Duration) (time.Duration, error) {
	if s.waits == nil {
		s.waits = newBackOff(cfg)
	}
	wait := s.waits.NextBackOff()
	if wait < 0 {
		return 0, ErrMaxAttempts
	}
	if cfg.MaxDelay > 0 {
		wait = min(wait, cfg.MaxDelay)
	}
	if asked := last.RetryAfter; asked > 0 {
		if asked > cfg.MaxRetryAfter || asked >= left {
			return 0, ErrNoTime
		}
		// Everyone was told the same time, so jitter goes on top: a little, and
		// never so much that a wait which was within a bound passes it.
		room := min(asked/4, (left-asked)/2)
		if asked <= cfg.MaxDelay {
			room = min(room, cfg.MaxDelay-asked)
		}
		wait = max(wait%(room+1)+asked, min(wait, left/2))
	}
	if wait >= left {
		return 0, ErrNoTime
	}
	return wait, nil
}

func newBackOff(cfg *Config) backoff.BackOff {
	var waits backoff.BackOff
	if cfg.Backoff == nil {
		waits = fullJitter(cfg.BaseDelay, cfg.MaxDelay)
	} else if waits = cfg.Backoff(); waits == nil {
		panic("seawall: Retry.Backoff returned nil; return a new backoff.BackOff")
	}
	waits.Reset()
	return waits
}

// fullJitter draws each wait from zero to its bound: backoff spreads a wait
// ±100% around its interval, so the intervals are half the bounds.
func fullJitter(base, most time.Duration) *backoff.ExponentialBackOff {
	const noOverflow = 1 << 61
	return &backoff.ExponentialBackOff{
		InitialInterval:     min(max(base/2, 1), noOverflow),
		MaxInterval:         min(max(most/2, 1), noOverflow),
		RandomizationFactor: 1,
		Multiplier:          2,
		Stop:                backoff.Stop,
		Clock:               stoppedClock{},
	}
}

// Deadlines are ours to watch, so backoff need not read the time.
type stoppedClock struct{}

func (stoppedClock) Now() time.Time { return time.Time{} }
