package policy

import "context"

// A Gate is a rule that admits or refuses attempts. The breaker, the rate
// limiter and the bulkhead are Gates, and a Pipeline accepts more.
// Implementations must be safe for concurrent use.
type Gate interface {
	// Acquire admits one attempt, or returns why not. It may wait until ctx ends.
	Acquire(ctx context.Context) (Permit, error)
	// Release reports how an admitted attempt ended. Call it exactly once for
	// each successful Acquire. If a later Gate refused the attempt, the outcome
	// is Refused.
	Release(permit Permit, result Result)
}

// A Permit is a number that a [Gate] gives out and gets back. Only that Gate
// knows what it means; one with nothing to remember returns zero.
type Permit uint64
