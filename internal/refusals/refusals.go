// Package refusals holds what a policy.ShedWatch has been told. A report that came with
// its call's error can be taken back when a fallback answers that error, so a
// healthy call with a fallback needs no context of its own.
package refusals

import (
	"context"
	"errors"
	"sync/atomic"
)

// Key finds the nearest *Reports in a context.
type Key struct{}

// Reports are the calls that were shed, and that no fallback has answered.
type Reports struct{ newest atomic.Pointer[report] }

type report struct {
	err   error
	older *report
	count int
}

// Past this many errors the reports stand for good, so that a long stream does not collect them.
const mostErrors = 64

var final = new(report)

// Any reports whether one stands.
func (r *Reports) Any() bool { return r.newest.Load() != nil }

// Report tells the nearest Reports in ctx that a call was shed. With a nil err that is final.
func Report(ctx context.Context, err error) {
	update(ctx, func(newest *report) *report {
		if err == nil || newest != nil && newest.count == mostErrors {
			return final
		}
		return newest.with(err)
	})
}

// Withdraw takes back the reports of the errors that answered matches.
func Withdraw(ctx context.Context, answered error) {
	update(ctx, func(r *report) (kept *report) {
		for ; r != nil; r = r.older {
			if !errors.Is(answered, r.err) {
				kept = kept.with(r.err)
			}
		}
		return kept
	})
}

func (r *report) with(err error) *report {
	if r == nil {
		return &report{err, nil, 1}
	}
	return &report{err, r, r.count + 1}
}

func update(ctx context.Context, change func(*report) *report) {
	reports, ok := ctx.Value(Key{}).(*Reports)
	for ok {
		newest := reports.newest.Load()
		if newest == final || reports.newest.CompareAndSwap(newest, change(newest)) {
			return
		}
	}
}
