// Package fallback gives a call a second-best answer for when it fails.
//
// A [Fallback] is a fixed [Value], a [Func], a function [Limited] by a gate,
// the last good value in a [Cache], or a [Chain] of those. [Do] runs a call
// with one, and its [Result] always tells a degraded answer from a fresh one.
// A [Group] lets concurrent calls for one key share one fetch.
//
// Not every error calls for a fallback. None runs when the dependency answered
// no (see [policy.Permanent]), when the fault is the call's own (see
// [policy.Ignore]), when the caller cancelled, after a panic, or after a write
// that may have taken effect (see seawall.ErrMaybeSent).
// Once the caller's deadline has passed, only a fixed or a cached value is
// served, because there is no time left for work.
package fallback
