package race

import (
	"context"
	"sync"
)

// A Loss tells an attempt that another has won. It cancels the context that the
// attempt makes for its timeout, since one more around that would double the cost.
type Loss struct {
	mu       sync.Mutex
	happened bool
	cancel   context.CancelFunc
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
