package retry

import (
	"context"

	"github.com/seawall-go/seawall/internal/steps"
)

type handle = steps.Handle[steps.Retrier]

// asSteps implements [steps.Retrier].
type asSteps struct{ *Retrier }

func (r asSteps) Next(ctx context.Context, s steps.Schedule, f steps.Failure) (steps.Schedule, error) {
	err := r.next(ctx, &s, f)
	return s, err
}

func (r asSteps) End(s steps.Schedule) { r.end(&s) }

func (r asSteps) Earn()       { r.budget.Earn() }
func (r asSteps) Spend() bool { return r.budget.Spend() }
