package model

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"
)

// cores divide their time evenly among the jobs that are running. All jobs so
// gain work at one speed, and one counter says how far each has come.
type cores struct {
	count int

	mu      sync.Mutex
	done    float64 // The work that a job would have had, if it had run from the start.
	updated time.Time
	jobs    []*job // The first to finish comes first.
	timer   *time.Timer
}

type job struct {
	doneAt   float64
	finished chan struct{}
}

// run reports whether the work was finished before ctx ended.
func (c *cores) run(ctx context.Context, work time.Duration) bool {
	if work == 0 {
		return true
	}
	j := &job{finished: make(chan struct{})}
	c.change(func() {
		j.doneAt = c.done + float64(work)
		i, _ := slices.BinarySearchFunc(c.jobs, j, func(a, b *job) int { return cmp.Compare(a.doneAt, b.doneAt) })
		c.jobs = slices.Insert(c.jobs, i, j)
	})
	select {
	case <-j.finished:
		return true
	case <-ctx.Done():
		c.change(func() { c.jobs = slices.DeleteFunc(c.jobs, func(other *job) bool { return other == j }) })
		return false
	}
}

// change brings the jobs up to now, edits them, and sets the timer for the next to finish.
func (c *cores) change(edit func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.jobs) > 0 {
		c.done += float64(time.Since(c.updated)) * c.speed()
		c.timer.Stop()
	}
	c.updated = time.Now()
	edit()
	for len(c.jobs) > 0 && c.jobs[0].doneAt <= c.done {
		close(c.jobs[0].finished)
		c.jobs = c.jobs[1:]
	}
	if len(c.jobs) > 0 {
		c.timer = time.AfterFunc(1+time.Duration((c.jobs[0].doneAt-c.done)/c.speed()), func() { c.change(func() {}) })
	}
}

func (c *cores) speed() float64 { return min(float64(c.count)/float64(len(c.jobs)), 1) }
