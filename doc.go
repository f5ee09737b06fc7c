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
// # Where to start
//
// Pass [Defaults], which needs no tuning, to [New]. Then tell the Pipeline the two
// things that only you know: mark an error that is an answer, such as "not found",
// with [policy.Permanent], and give a call that must not be repeated the option
// [AtMostOnce]. A failed call returns an [*Error].
//
// # The rest
//
//   - [policy.WithWaiting] and [Each] are for consumers and batches, whose calls
//     should wait out an outage.
//   - [DoOn] spreads calls over a dependency's instances, and avoids the bad ones.
//   - [Inbound] turns a Pipeline into a server's defence against overload. The HTTP
//     middleware and the gRPC interceptors pass it.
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
