package policy

import (
	"context"
	"sync/atomic"
)

// A ShedWatch is a context that remembers whether a call made with it was shed.
// A server uses one for each request, so that a handler which fails after its
// own dependency was shed passes the mark up without any code of its own.
type ShedWatch struct {
	context.Context
	seen atomic.Bool
}

// WatchShed returns a child of ctx that watches for shed calls.
func WatchShed(ctx context.Context) *ShedWatch { return &ShedWatch{Context: ctx} }

// ReportShed tells the nearest [ShedWatch] in ctx, if any, that a call was
// shed. A Pipeline does this itself, unless a fallback answered.
func ReportShed(ctx context.Context) {
	if w, ok := ctx.Value(watchKey{}).(*ShedWatch); ok {
		w.seen.Store(true)
	}
}

type watchKey struct{}

// Seen reports whether any call was shed so far, and not answered by a fallback.
func (w *ShedWatch) Seen() bool { return w.seen.Load() }

// Value implements [context.Context].
func (w *ShedWatch) Value(key any) any {
	if key == (watchKey{}) {
		return w
	}
	return w.Context.Value(key)
}
