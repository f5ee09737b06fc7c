package retry

import (
	"context"
	"time"

	"github.com/seawall-go/seawall/internal/steps"
)

type handle = steps.Handle[steps.Retrier]

// asSteps implements [steps.Retrier].
type asSteps struct{ *Retrier }

func (r asSteps) Next(ctx context.Context, waits steps.Schedule, f steps.Failure) (steps.Schedule, time.Duration, error) {
	s := schedule{waits}
	wait, err := r.next(ctx, &s, f)
	return s.waits, wait, err
}

func (r asSteps) Earn()       { r.budget.Earn() }
func (r asSteps) Spend() bool { return r.budget.Spend(1) }
