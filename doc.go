// Package seawall keeps a service up when a dependency is down.
//
// Build one [Pipeline] for each dependency, and send every call to it through
// [Pipeline.Run], [Do] or [DoOr]. The Pipeline applies its policies in one order,
//
//	fallback → total timeout → retry → hedge → kill switch → breaker →
//	your gates → rate limit → bulkhead → attempt timeout → chaos → your function
//
// and under three rules that keep retries from multiplying the load in an outage:
//
//  1. Retries and hedges are paid from a budget, which successes refill.
//  2. A refusal is not retried, and is no failure of the dependency.
//  3. Pipelines further out treat that refusal as their own.
//
// Until a budget is empty or a breaker opens, attempts do multiply: two nested
// Pipelines can make nine.
//
// # Where to start
//
// Pass [Defaults] to [New]. Then tell the Pipeline what only you know:
//
//   - Give a write that must not be repeated the option [AtMostOnce].
//   - Mark an error that is an answer, such as "not found", with [policy.Permanent].
//   - Change the timeouts, if 10 s for an attempt does not suit the dependency.
//
// A failed call returns an [*Error], which says why it stopped.
//
// # The rest
//
//   - [policy.WithWaiting] and [Each] are for consumers and batches, whose calls
//     should wait out an outage.
//   - [DoOn] spreads calls over a dependency's instances, and avoids the bad ones.
//   - [Route] names a kind of call, so that one bad endpoint does not stop the rest.
//   - [Inbound] turns a Pipeline into a server's defence against overload. The HTTP
//     middleware and the gRPC and Connect interceptors pass it.
//   - [DoHedged] races a slow attempt against a second one.
//   - [Hold] is for work that outlives its function, such as a stream.
//   - [Failover] is a fallback that calls another provider.
//   - [Pipeline.Update] and [Pipeline.Disable] change a running Pipeline, and
//     [Pipeline.Snapshot] and [LogTo] show what it does.
//   - A [Registry] holds Pipelines by name, for reloading and metrics.
//
// Each policy's settings are in its own package, where it also works alone:
// [timeout], [retry], [hedge], [breaker], [ratelimit], [bulkhead], [fallback] and
// [chaos]. For net/http, see [github.com/seawall-go/seawall/seawallhttp]; for
// transactions, [github.com/seawall-go/seawall/seawallsql]; and to rehearse an
// outage, [github.com/seawall-go/seawall/seawalltest].
package seawall
