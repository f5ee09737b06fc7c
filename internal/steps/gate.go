package steps

import (
	"context"
	"errors"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/route"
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

// A Request describes an attempt that asks for admission. It has no more than four
// words, so that it stays in registers; a larger one made a call a tenth slower.
type Request struct {
	// Wait is the time that the call has left: clock.Forever with no deadline, and
	// zero for a hedge or a waiting call, which must not queue.
	Wait time.Duration
	// Timeout is the longer of this call's Timeout.Attempt and Timeout.Total. Zero is none.
	Timeout time.Duration
	// Now is the present, or zero if the clock has not been read.
	Now clock.Instant
	// Route is the kind of call.
	Route route.Slot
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

// An Admission is a Gate's yes.
type Admission struct {
	Permit policy.Permit
	// Waited must be set if Admit blocked, even beside an error.
	Waited bool
	// Context, if set, is a child of Admit's context for the attempt to run on.
	Context context.Context
}
