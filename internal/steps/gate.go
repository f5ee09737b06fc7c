package steps

import (
	"context"
	"errors"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

// A Gate is the admission contract. An attempt has three moments: it is
// admitted, it may be answered, and it is released. A Pipeline treats every Gate
// alike, whether it is its own or is shared through Config.Gates.
//
// Arguments are passed by value, because a pointer that passes through an
// interface moves to the heap.
type Gate interface {
	// Admit admits an attempt, or returns why not. It may wait for r.Wait, or until
	// ctx ends. An admitted attempt may still wait at a later Gate, or be refused there.
	Admit(ctx context.Context, r Request) (Admission, error)
	// Answered reports the success of an attempt whose work goes on, such as a
	// stream, and returns the permit to release at its end. An attempt that ends
	// when it answers is only released.
	Answered(permit policy.Permit, result policy.Result) policy.Permit
	// Release is called once for each admission. If result.Answered is set, the
	// success was reported before, and the outcome is that of the later work.
	Release(permit policy.Permit, result policy.Result)
}

// Blip is how long trouble may last and still be worth waiting out. For that
// long, the default breaker and the default budget keep a call that has no fallback.
const Blip = 2 * time.Second

// GiveWayFor is how long, after a call that does not wait, those that do leave room for more.
const GiveWayFor = time.Minute

// A Request describes an attempt that asks for admission. It has no more than four
// words, so that it stays in registers; a larger one made a call a tenth slower.
type Request struct {
	// Wait is the time that the call has left: clock.Forever with no deadline, and
	// zero for a hedge, which must not wait.
	Wait time.Duration
	// Timeout is the longer of this call's Timeout.Attempt and Timeout.Total. Zero is none.
	Timeout time.Duration
	// Now is the present, or zero if the clock has not been read.
	Now clock.Instant
	Flags
}

// Flags say what kind of call asks.
type Flags uint8

// The flags.
const (
	// Retries is not set without Retry, nor with MaxAttempts 1. A Pipeline with
	// retries would rather take a little longer than fail.
	Retries Flags = 1 << iota
	// Inbound is set for a request that this process serves; see seawall.Inbound.
	Inbound
	// InDoOr is for HasFallback.
	InDoOr
	// GivesWay is set for a call that asks again after a refusal (policy.WithWaiting).
	// A Gate leaves room for other calls, and does not count such a refusal.
	GivesWay
	// OnlyAsks is set by Pipeline.Ready, which runs nothing and releases the permit at once.
	OnlyAsks
	// MayBeBadItem is set for a waiting call until its queue finds the dependency down.
	// The default breaker does not count its failure.
	MayBeBadItem
)

// Has reports whether flag is set.
func (f Flags) Has(flag Flags) bool { return f&flag != 0 }

// If returns f if set is true, and otherwise no flag.
func (f Flags) If(set bool) Flags {
	if set {
		return f
	}
	return 0
}

// ErrKeyLimited matches a rate limit's refusal that concerns only the call's key.
var ErrKeyLimited = errors.New("for this key")

// RateKey is the context key of ratelimit.WithKey.
type RateKey struct{}

// KeyOf returns the key given to ratelimit.WithKey, or the empty one.
func KeyOf(ctx context.Context) string {
	key, _ := ctx.Value(RateKey{}).(string)
	return key
}

// Alone returns the Request of a call to a policy that is in no Pipeline.
func Alone() Request { return Request{Wait: clock.Forever} }

// HasFallback reports whether a fallback answers if the call fails. It searches
// ctx, so ask only when about to wait or refuse.
func (r Request) HasFallback(ctx context.Context) bool {
	return r.Has(InDoOr) || ctx.Value(fallbackKey{}) != nil
}

// An Admission is a Gate's yes.
type Admission struct {
	Permit policy.Permit
	// Waited must be set if Admit blocked, even beside an error.
	Waited bool
	// Yield asks that the attempt first let other goroutines run, as part of its latency.
	Yield bool
	// Context, if set, is a child of Admit's context for the attempt to run on.
	Context context.Context
}
