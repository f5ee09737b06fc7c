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

type shedWatchKey struct{}

// WatchShed returns a child of ctx that watches for shed calls.
func WatchShed(ctx context.Context) *ShedWatch { return &ShedWatch{Context: ctx} }

// ReportShed tells the nearest [ShedWatch] in ctx, if any, that a call was
// shed. A Pipeline does this itself, unless a fallback answered.
func ReportShed(ctx context.Context) {
	if watch, ok := ctx.Value(shedWatchKey{}).(*ShedWatch); ok {
		watch.seen.Store(true)
	}
}

// Seen reports whether any call was shed so far.
func (w *ShedWatch) Seen() bool { return w.seen.Load() }

// Value implements [context.Context].
func (w *ShedWatch) Value(key any) any {
	if key == (shedWatchKey{}) {
		return w
	}
	return w.Context.Value(key)
}
