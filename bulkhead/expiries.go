package bulkhead

import (
	"container/heap"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// expiries are the waiters, in the order in which their patience ends. They share
// one timer, since a timer for each would be a third of the cost of a wait.
type expiries struct {
	waiters waiterHeap
	timer   *time.Timer // Nil while nobody waits, so that it never outlives a synctest bubble.
	firesAt clock.Instant
	freeAt  clock.Instant // When time alone makes room under an adaptive limit.
}

func (e *expiries) add(w *waiter) { heap.Push(&e.waiters, w) }

func (e *expiries) remove(w *waiter) {
	if heap.Remove(&e.waiters, w.index); len(e.waiters) > 0 {
		return
	}
	if e.timer != nil {
		e.timer.Stop()
	}
	*e = expiries{}
}

// watchExpiries needs mu. A timer that will fire too soon is left to do so.
func (b *Bulkhead) watchExpiries() {
	e := &b.expiries
	for len(e.waiters) > 0 {
		first := e.waiters[0]
		next := min(first.until, e.freeAt)
		if e.timer != nil && next >= e.firesAt {
			return
		}
		switch now := clock.Now(); {
		case first.until <= now:
			b.tell(first, gaveUp)
			b.noteGaveUp()
			continue
		case e.timer == nil:
			e.timer = time.AfterFunc(max(next.Sub(now), 1), b.expire)
		default:
			e.timer.Reset(max(next.Sub(now), 1))
		}
		e.firesAt = next
	}
}

func (b *Bulkhead) expire() {
	b.mu.Lock()
	defer b.unlock()
	b.expiries.firesAt = clock.Never
	b.admitWaiters()
}

// A waiterHeap implements [heap.Interface].
type waiterHeap []*waiter

func (h waiterHeap) Len() int           { return len(h) }
func (h waiterHeap) Less(i, j int) bool { return h[i].until < h[j].until }

func (h waiterHeap) Swap(i, j int) {
	h[i], h[j] = h[j], h[i]
	h[i].index, h[j].index = i, j
}

func (h *waiterHeap) Push(w any) {
	w.(*waiter).index = len(*h)
	*h = append(*h, w.(*waiter))
}

func (h *waiterHeap) Pop() any {
	last := len(*h) - 1
	w := (*h)[last]
	(*h)[last], *h = nil, (*h)[:last]
	return w
}
