package main

import (
	"fmt"
	"sync"
	"time"
)

// An answer is what a user got.
type answer int

const (
	fresh answer = iota
	stale
	failed
)

// A tally is what happened on one side in some stretch of time.
type tally struct {
	load    int
	answers [failed + 1]int
	waited  time.Duration
}

func (t *tally) add(more tally) {
	t.load += more.load
	t.waited += more.waited
	for kind, n := range more.answers {
		t.answers[kind] += n
	}
}

func (t tally) String() string {
	users := int64(max(t.answers[fresh]+t.answers[stale]+t.answers[failed], 1))
	return fmt.Sprintf("%5d %5d %5d %6d %5d ms", t.load, t.answers[fresh], t.answers[stale], t.answers[failed], t.waited.Milliseconds()/users)
}

// A score is the tally of the second in progress.
type score struct {
	mu  sync.Mutex
	now tally
}

func (s *score) received() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now.load++
}

func (s *score) answered(got answer, waited time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.now.answers[got]++
	s.now.waited += waited
}

func (s *score) take() (t tally) {
	s.mu.Lock()
	defer s.mu.Unlock()
	t, s.now = s.now, tally{}
	return t
}
