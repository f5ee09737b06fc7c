package disarm_test

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/internal/disarm"
)

type key struct{}

func grandchild(ctx context.Context, t *testing.T) context.Context {
	child, cancel := context.WithCancel(context.WithValue(ctx, key{}, 1))
	t.Cleanup(cancel)
	return child
}

func inASecond(parent context.Context, t *testing.T) *disarm.Context {
	ctx, cancel := disarm.WithDeadline(parent, time.Now().Add(time.Second))
	t.Cleanup(cancel)
	return ctx
}

func TestDescendantsEndWithDeadlineExceeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx := inASecond(t.Context(), t)
		child := grandchild(ctx, t)
		deadline, _ := child.Deadline()
		assert.Equal(t, start.Add(time.Second), deadline)

		<-child.Done()
		ctx.Disarm()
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
		ctx := inASecond(parent, t)
		child := grandchild(ctx, t)
		ctx.Disarm()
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
	ctx, stop := disarm.WithDeadline(parent, time.Now().Add(time.Hour))
	defer stop()
	child := grandchild(ctx, t)
	cancel(gone)
	assert.Equal(t, context.Canceled, ctx.Err())
	assert.Equal(t, gone, context.Cause(child))
	assert.Equal(t, gone, context.Cause(inASecond(parent, t)))
}

func TestPastDeadlineEndsItAtOnce(t *testing.T) {
	ctx, cancel := disarm.WithDeadline(context.Background(), time.Now())
	ctx.Disarm()
	cancel()
	assert.Equal(t, context.DeadlineExceeded, ctx.Err())
}

func TestCancelEndsItAndItsChildren(t *testing.T) {
	ctx, cancel := disarm.WithDeadline(context.Background(), time.Now().Add(time.Hour))
	child := grandchild(ctx, t)
	cancel()
	assert.Equal(t, context.Canceled, child.Err())
}

func TestChildrenCostNoGoroutine(t *testing.T) {
	ctx, cancel := disarm.WithDeadline(t.Context(), time.Now().Add(time.Hour))
	defer cancel()
	before := runtime.NumGoroutine()
	for range 100 {
		grandchild(ctx, t)
	}
	assert.LessOrEqual(t, runtime.NumGoroutine(), before)
}
