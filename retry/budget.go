package retry

import (
	"context"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

// next pays for a retry and sets the wait before it, or returns the reason to stop.
// A retry that the budget denies takes its longest backoff and asks again, so that
// a loop loses no more to a short outage than with plain retries.
func (r *Retrier) next(ctx context.Context, s *steps.Schedule, f steps.Failure) error {
	cfg := r.settings.Load()
	s.Held, f.Attempts = 0, f.Attempts+s.Denied
	if err := plan(s, cfg, &r.jitter, f); err != nil {
		return err
	}
	if f.IsPaced || f.Result.Outcome == policy.Conflicted { // After a conflict the budget has nothing to protect.
		return nil
	}
	if !s.Borrows {
		s.Borrows = true
		r.budget.Borrowers.Add(1)
	}
	for !r.budget.Spend() {
		if s.Wait == 0 {
			s.Denied++
			f.Attempts, f.Result.RetryAfter = f.Attempts+1, 0
			if plan(s, cfg, &r.jitter, f) != nil {
				return ErrBudget
			}
		}
		s.Wait = max(s.Wait, min(cfg.longestWait(f.Attempts), f.Left/2))
		if !clock.Sleep(ctx, s.Wait) {
			return check.Ended(ctx)
		}
		s.Held, f.Left, s.Wait = s.Held+s.Wait, f.Left-s.Wait, 0
	}
	return nil
}

func (r *Retrier) end(s *steps.Schedule) {
	if s.Borrows {
		r.budget.Borrowers.Add(-1)
	}
}
