package main

import (
	"fmt"
	"net/http"
	"sync"
	"time"
)

type health string

const (
	healthy health = "healthy"
	down    health = "down" // Every request fails at once.
	slow    health = "slow" // Every request takes slowdown times as long.
)

const (
	workers     = 10
	serviceTime = 50 * time.Millisecond
	capacity    = workers * int(time.Second/serviceTime)
	slowdown    = 4
)

// A dependency has a few workers and a queue with no bound. Like most servers,
// it finishes work whose caller has given up.
type dependency struct {
	score   *score
	busy    chan struct{}
	stopped <-chan struct{}

	mu     sync.Mutex
	health health
}

func (d *dependency) set(h health) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.health = h
}

func (d *dependency) is(h health) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.health == h
}

func (d *dependency) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	d.score.received()
	if d.is(down) {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	select {
	case d.busy <- struct{}{}:
		defer func() { <-d.busy }()
	case <-d.stopped:
		return
	}
	work := serviceTime
	if d.is(slow) {
		work *= slowdown
	}
	select {
	case <-time.After(work):
		fmt.Fprint(w, "4.20")
	case <-d.stopped:
	}
}
