package steps

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v4"

	"github.com/seawall-go/seawall/policy"
)

// Retrier is the steps of a *retry.Retrier.
type Retrier interface {
	// Next pays for a retry, and returns the Schedule with the wait before it, or
	// returns the reason to stop. It waits only if the budget denies a retry.
	Next(ctx context.Context, s Schedule, f Failure) (Schedule, error)
	// End must follow a call's last Next.
	End(s Schedule)
	// Earn adds a success to the budget.
	Earn()
	// Spend pays for a hedge, and reports whether the budget had enough.
	Spend() bool
}

// A Schedule is one call's place in its sequence of waits. It is zero at first.
type Schedule struct {
	// Wait is the time until the next attempt. Held is how long the latest Next waited for the budget.
	Wait, Held time.Duration
	// Denied counts the retries that the budget denied. Each uses up an attempt.
	Denied int
	// Borrows is set once the call counts toward the budget.
	Borrows bool
	Backoff backoff.BackOff
}

// A Failure describes a call whose latest attempt failed and may be retried.
type Failure struct {
	Result policy.Result
	// Attempts is how many have run.
	Attempts int
	// Left is the time that the call has, or clock.Forever.
	Left time.Duration
	// IsPaced says that the caller decides when the attempts are used up. It needs no
	// budget, and no default bounds the wait that the dependency asks of it.
	IsPaced bool
	// IsFree says that the failure uses up no attempt, nor a wait of the user's Backoff.
	IsFree bool
}
