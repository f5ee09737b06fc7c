package ratelimit

import (
	"context"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type handle = steps.Handle[steps.Limiter]

// asSteps implements [steps.Limiter].
type asSteps struct{ *Limiter }

func (l asSteps) Admit(ctx context.Context, r steps.Request) (steps.Admission, error) {
	if err := check.Call(ctx, false); err != nil { // A caller who has left spends no token.
		return steps.Admission{}, err
	}
	permit, waited, err := l.acquire(ctx, r.Wait)
	return steps.Admission{Permit: permit, Waited: waited}, err
}

func (asSteps) Answered(permit policy.Permit, _ policy.Result) policy.Permit { return permit }
