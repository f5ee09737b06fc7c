package waiting

import (
	"context"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A line holds the calls that wait for one key's rate limit. Only the first of them
// asks, so that small costs cannot keep a large one refused.
type line struct {
	front   chan struct{} // A semaphore.
	calls   int
	refusal Refusal
}

// Line waits for the front of key's line, or for the end of until. It starts a line only
// after a refusal, and otherwise may return no leave. It returns what the line waits for.
func (q *Queue) Line(until context.Context, key string, r Refusal) (_ Refusal, leave func()) {
	var l *line
	q.change(func(clock.Instant) {
		if l = q.lines[key]; l == nil && r.Err != nil {
			l = &line{front: make(chan struct{}, 1), refusal: r}
			q.lines[key] = l
		}
		if l != nil {
			l.calls++
		}
	})
	if l == nil {
		return r, nil
	}
	HeldUp(until)
	isFirst := false
	select {
	case l.front <- struct{}{}:
		isFirst = true
	case <-until.Done():
	}
	return l.refusal, func() {
		q.change(func(clock.Instant) {
			if l.calls--; l.calls == 0 {
				delete(q.lines, key)
			}
		})
		if isFirst {
			<-l.front
		}
	}
}
