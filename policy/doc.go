// Package policy is the vocabulary that every seawall policy shares.
//
// A function tells the policies what its error means by marking it with
// [Permanent], [Conflict], [Ignore], [NoRetry], [RetryAfter], [Shed] or [Unsent].
// [Judge] reads those marks and decides the attempt's [Outcome], once, for all
// policies. A [Gate] is an admission rule of your own, and an [Observer] receives
// each [Event]. [WithPriority] says how much a call matters, and [WithWaiting] that
// it can wait.
//
// Most programs need only the marks. [ShedWatch] is for writing a server's
// adapter, and [Result] for writing a Gate.
package policy
