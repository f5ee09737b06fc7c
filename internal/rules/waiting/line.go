package waiting

import (
	"context"

	"golang.org/x/sync/semaphore"

	"github.com/seawall-go/seawall/internal/base/clock"
)

// A line holds the calls that wait for one key's rate limit. Only the first of them
// asks, so that small costs cannot keep a large one refused.
type line struct {
	front   *semaphore.Weighted
	calls   int
	refusal Refusal
}

// Line waits for the front of key's line, or for the end of until. It starts a line only
// after a refusal, and otherwise may return no leave. It returns what the line waits for.
func (q *Queue) Line(until context.Context, key string, r Refusal) (_ Refusal, leave func()) {
	var l *line
	q.change(func(clock.Instant) {
		if l = q.lines[key]; l == nil && r.Err != nil {
			l = &line{front: semaphore.NewWeighted(1), refusal: r}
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
	isFirst := l.front.Acquire(until, 1) == nil
	return l.refusal, func() {
		q.change(func(clock.Instant) {
			if l.calls--; l.calls == 0 {
				delete(q.lines, key)
			}
		})
		if isFirst {
			l.front.Release(1)
		}
	}
}
