// Package events delivers events to an observer that may be slow, may call
// back into the policy, or may panic.
package events

import (
	"context"
	"log/slog"
	"runtime/debug"
	"sync"

	"github.com/seawall-go/seawall/policy"
)

var reportPanic sync.Once

// Notify calls observer, if there is one. A broken observer must not take the
// service's calls down with it, so a panic stops here, and the first is logged.
func Notify(ctx context.Context, observer policy.Observer, event policy.Event) {
	if observer == nil {
		return
	}
	defer func() {
		if value := recover(); value != nil {
			reportPanic.Do(func() {
				slog.Error("seawall: an observer panicked; further panics are not logged",
					"name", event.Name, "panic", value, "stack", string(debug.Stack()))
			})
		}
	}()
	observer(ctx, event)
}

// Behind an observer that has hung, the oldest events are dropped.
const maxPending = 1024

// An Outbox keeps changes of state in the order that they happened, until they
// can be delivered outside the lock that ordered them.
type Outbox struct {
	mu         sync.Mutex
	pending    []policy.Event
	delivering bool
}

// Put queues an event. Call it under the lock that guards the change.
func (o *Outbox) Put(event policy.Event) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.pending) == maxPending {
		o.pending = o.pending[1:]
	}
	o.pending = append(o.pending, event)
}

// Deliver sends what is queued, unless a delivery under way will. Call it with
// no lock held.
func (o *Outbox) Deliver(observer policy.Observer) {
	for o.deliverOne(observer) {
		continue
	}
}

func (o *Outbox) deliverOne(observer policy.Observer) bool {
	o.mu.Lock()
	if o.delivering || len(o.pending) == 0 {
		o.mu.Unlock()
		return false
	}
	event := o.pending[0]
	o.pending, o.delivering = o.pending[1:], true
	o.mu.Unlock()

	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.delivering = false
	}()
	Notify(context.Background(), observer, event)
	return true
}
