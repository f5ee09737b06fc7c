package waiting

import (
	"context"

	"golang.org/x/sync/semaphore"
)

// A line holds the calls that wait for one key's rate limit. Only the first of them
// asks, so that small costs cannot keep a large one refused.
type line struct {
	front   *semaphore.Weighted
	calls   int
	refusal Refusal // The one that began it.
}

// A Place is one attempt's place in the line of its key, if it needs one.
type Place struct {
	queue   *Queue
	key     string
	line    *line
	isFirst bool
}

// NewPlace returns a Place that is in no line yet. Leave must follow.
func (q *Queue) NewPlace(key string) Place { return Place{queue: q, key: key} }

// Line reports whether calls of the same key are waiting, and for what.
func (p *Place) Line() (Refusal, bool) {
	if !p.queue.hasHadLines.Load() {
		return Refusal{}, false
	}
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	if l := p.queue.lines[p.key]; l != nil {
		return l.refusal, true
	}
	return Refusal{}, false
}

// WaitForFront joins the line, and returns true once p is first in it. It returns
// false if ctx ends before that.
func (p *Place) WaitForFront(ctx context.Context, r Refusal) bool {
	if p.line == nil {
		p.join(r)
		p.isFirst = p.line.front.Acquire(ctx, 1) == nil
	}
	return p.isFirst
}

func (p *Place) join(r Refusal) {
	q := p.queue
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.lines == nil {
		q.lines = make(map[string]*line)
		q.hasHadLines.Store(true)
	}
	if p.line = q.lines[p.key]; p.line == nil {
		p.line = &line{front: semaphore.NewWeighted(1), refusal: r}
		q.lines[p.key] = p.line
	}
	p.line.calls++
}

// Leave gives the front to the next call.
func (p *Place) Leave() {
	if p.line == nil {
		return
	}
	if p.isFirst {
		p.line.front.Release(1)
	}
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	if p.line.calls--; p.line.calls == 0 {
		delete(p.queue.lines, p.key)
	}
}
