// Package seawall keeps a service up when a dependency is down.
//
// Build one [Pipeline] for each dependency, and send every call to it through
// [Pipeline.Run], [Do] or [DoOr]. The Pipeline applies its policies in one order,
//
//	fallback → total timeout → retry → hedge → breaker → your gates →
//	rate limit → bulkhead → attempt timeout → chaos → your function
//
// and under three rules that keep retries from becoming a storm:
//
//  1. Retries and hedges are paid from a budget that only successes refill.
//  2. A refusal is final: it is not retried, and is no failure of the dependency.
//  3. A refusal travels up: Pipelines above neither retry it nor count it.
//
// [Defaults] needs no tuning. Package [policy] has the marks with which your
// function says what an error means.
package seawall
