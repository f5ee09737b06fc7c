package race

import (
	"context"
	"sync"

	"github.com/seawall-go/seawall/internal/base/sent"
)

// A Loss tells an attempt that another has won. It cancels the context that the
// attempt makes for its timeout, since one more around that would double the cost.
type Loss struct {
	mu       sync.Mutex
	happened bool
	cancel   context.CancelFunc
	scope    sent.Scope
}

// Watch returns the context for the attempt, with which it cannot write once
// another has written or won.
func (l *Loss) Watch(ctx context.Context) context.Context {
	l.scope.Context = ctx
	return &l.scope
}

// Cancels has the loss call cancel, in place of any earlier one: at once, if it has happened.
func (l *Loss) Cancels(cancel context.CancelFunc) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.cancel = cancel; l.happened {
		cancel()
	}
}

// Happened reports whether the attempt has lost.
func (l *Loss) Happened() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.happened
}

func (l *Loss) happen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.happened = true; l.cancel != nil {
		l.cancel()
	}
}
