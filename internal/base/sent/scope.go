// Package sent tells the work around a write that it may have taken effect, so that
// nothing repeats it or answers in its place.
package sent

import (
	"context"
	"errors"
	"sync/atomic"
)

// ErrRival is why a write must not leave: an attempt that races its own has
// written, or has won.
var ErrRival = errors.New("not sent, because another attempt of the same call has written or answered")

// A Scope is the context of work that could be run again or answered by a
// fallback. It hears of every write that is made with it.
type Scope struct {
	context.Context
	// Race is shared by Scopes that run at once, of which only one may write. It may be nil.
	Race   *Race
	writes atomic.Int32
}

// A Race remembers the one of its Scopes that may write.
type Race struct{ writer atomic.Pointer[Scope] }

// Writer returns that Scope, or nil if there is none yet.
func (r *Race) Writer() *Scope { return r.writer.Load() }

// Claim makes s the only one that may write, and reports false if another is.
func (r *Race) Claim(s *Scope) bool { return r.writer.CompareAndSwap(nil, s) || r.Writer() == s }

type scopeKey struct{}

// Value implements [context.Context].
func (s *Scope) Value(key any) any {
	if key == (scopeKey{}) {
		return s
	}
	return s.Context.Value(key)
}

// MayHaveWritten reports whether a write made with s may have taken effect. It is false for nil.
func (s *Scope) MayHaveWritten() bool { return s != nil && s.writes.Load() > 0 }

// Nearest returns the innermost Scope around ctx, or nil.
func Nearest(ctx context.Context) *Scope {
	s, _ := ctx.Value(scopeKey{}).(*Scope)
	return s
}

// A Write is one that the Scopes around it have been told of.
type Write struct{ nearest *Scope }

// Begin tells every Scope around ctx of a write. Call it before the write leaves,
// and do not send the write after an error.
func Begin(ctx context.Context) (Write, error) {
	nearest := Nearest(ctx)
	for s := nearest; s != nil; s = Nearest(s.Context) {
		if s.Race != nil && !s.Race.Claim(s) {
			return Write{}, ErrRival
		}
	}
	w := Write{nearest}
	w.count(1)
	return w, nil
}

// Undo takes back a write that is proved to have had no effect. Call it at most once.
func (w Write) Undo() { w.count(-1) }

func (w Write) count(n int32) {
	for s := w.nearest; s != nil; s = Nearest(s.Context) {
		s.writes.Add(n)
	}
}
