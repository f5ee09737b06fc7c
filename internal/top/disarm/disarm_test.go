package disarm_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/internal/top/disarm"
)

type key struct{}

func grandchild(ctx context.Context, t *testing.T) context.Context {
	child, cancel := context.WithCancel(context.WithValue(ctx, key{}, 1))
	t.Cleanup(cancel)
	return child
}

func within(parent context.Context, t *testing.T, d time.Duration) *disarm.Context {
	ctx := new(disarm.Context)
	ctx.Start(parent, time.Now().Add(d))
	t.Cleanup(ctx.Cancel)
	return ctx
}

func TestDeadlineMovesBothWays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, to := range []time.Duration{time.Millisecond, time.Hour} {
			start, ctx := time.Now(), within(t.Context(), t, time.Second)
			ctx.Move(time.Time{})
			ctx.Move(start.Add(to))
			<-ctx.Done()
			assert.Equal(t, to, time.Since(start))
		}
	})
}

func TestDescendantsEndWithDeadlineExceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx := within(t.Context(), t, time.Second)
		child := grandchild(ctx, t)
		<-child.Done()
		ctx.Move(time.Time{})
		assert.Equal(t, time.Second, time.Since(start))
		for _, c := range []context.Context{ctx, child} {
			assert.Equal(t, context.DeadlineExceeded, c.Err())
			assert.Equal(t, context.DeadlineExceeded, context.Cause(c))
		}
	})
}

func TestDisarmedContextKeepsOnlyItsParentsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		parent, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		ctx := within(parent, t, time.Second)
		child := grandchild(ctx, t)
		ctx.Move(time.Time{})
		deadline, _ := child.Deadline()
		assert.Equal(t, start.Add(time.Hour), deadline)
		<-child.Done()
		assert.Equal(t, time.Hour, time.Since(start))
		assert.Equal(t, context.DeadlineExceeded, child.Err())
	})
}

func TestParentsEndShowsAtOnceWithItsCause(t *testing.T) {
	gone := errors.New("gone")
	parent, cancel := context.WithCancelCause(t.Context())
	ctx := within(parent, t, time.Hour)
	child := grandchild(ctx, t)
	cancel(gone)
	assert.Equal(t, context.Canceled, ctx.Err())
	assert.Equal(t, gone, context.Cause(child))
	assert.Equal(t, gone, context.Cause(within(parent, t, time.Second)))
}

func TestPastDeadlineEndsItAtOnce(t *testing.T) {
	ctx := within(t.Context(), t, 0)
	ctx.Move(time.Time{})
	ctx.Cancel()
	assert.Equal(t, context.DeadlineExceeded, ctx.Err())
}

func TestCancelEndsItAndItsChildren(t *testing.T) {
	ctx := within(t.Context(), t, time.Hour)
	child := grandchild(ctx, t)
	ctx.Cancel()
	assert.Equal(t, context.Canceled, child.Err())
}

func TestChildrenCostNoGoroutine(t *testing.T) {
	ctx := within(t.Context(), t, time.Hour)
	before := runtime.NumGoroutine()
	for range 100 {
		grandchild(ctx, t)
	}
	assert.LessOrEqual(t, runtime.NumGoroutine(), before)
}
