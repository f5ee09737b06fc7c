// Package refusals holds what a policy.ShedWatch has been told.
package refusals

import (
	"context"
	"sync/atomic"
)

// Key finds the nearest *Reports in a context.
type Key struct{}

// Reports says whether a call was shed.
type Reports struct{ seen atomic.Bool }

// Any reports whether one was.
func (r *Reports) Any() bool { return r.seen.Load() }

// Report tells the nearest Reports in ctx that a call was shed.
func Report(ctx context.Context, _ error) {
	if r, ok := ctx.Value(Key{}).(*Reports); ok {
		r.seen.Store(true)
	}
}
