package migrate_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

var (
	errDown     = errors.New("connection reset")
	errNotFound = errors.New("not found")
)

// A fetch is a call to a dependency, and a guard puts one behind a library.
type (
	fetch = func(context.Context) (string, error)
	guard = func(context.Context, fetch) (string, error)
)

// A dependency answers with err after latency, unless its context ends first.
type dependency struct {
	err      error
	latency  time.Duration
	attempts int
}

func (d *dependency) get(ctx context.Context) (string, error) {
	d.attempts++
	select {
	case <-time.After(d.latency):
	case <-ctx.Done():
		return "", ctx.Err()
	}
	if d.err != nil {
		return "", d.err
	}
	return "fresh", nil
}

// attemptsFor returns how many attempts d gets for so many calls.
func attemptsFor(calls int, g guard, d dependency) int {
	for range calls {
		_, _ = g(context.Background(), d.get)
	}
	return d.attempts
}

// cancelAfter makes a call whose caller cancels after wait.
func cancelAfter(wait time.Duration, g guard, d dependency) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	defer time.AfterFunc(wait, cancel).Stop()
	_, err := g(ctx, d.get)
	return err
}

// bothSides runs a test in virtual time, once for the peer and once for seawall.
func bothSides(t *testing.T, peer, ours func(*testing.T) guard, test func(*testing.T, guard)) {
	for name, build := range map[string]func(*testing.T) guard{"peer": peer, "seawall": ours} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, build(t)) }) })
	}
}
