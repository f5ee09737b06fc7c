package seawall_test

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

// steps end well, since a waiting call could repeat the last one for an hour.
func (s *soak) steps(r *rand.Rand) *fake.Dependency {
	return fake.Script(s.step(r), s.step(r), s.step(r), fake.Succeed)
}

func (s *soak) callWaiting(ctx context.Context, r *rand.Rand) {
	ctx, cancel := context.WithCancel(policy.WithPriority(policy.WithWaiting(ctx), policy.Priority(r.IntN(3)-1)))
	defer cancel()
	switch r.IntN(8) {
	case 0:
		ctx, cancel = context.WithTimeout(ctx, upTo(r, 30*ms))
		defer cancel()
	case 1:
		defer time.AfterFunc(upTo(r, 5*ms), cancel).Stop()
	}
	dependency, option, most := s.steps(r), seawall.CallOption{}, 4
	if r.IntN(10) == 0 {
		option, most = seawall.AtMostOnce(), 1
	}
	defer func() {
		checkSoakPanic(s.t, recover())
		assert.LessOrEqual(s.t, dependency.Runs(), most)
	}()
	entries := slices.Sorted(maps.Keys(entryPoints))
	s.noteReturn(ctx, entryPoints[entries[r.IntN(len(entries))]](s.p, option)(ctx, dependency.Call))
}

func (s *soak) consume(ctx context.Context, r *rand.Rand) {
	if assert.NoError(s.t, s.p.Ready(ctx)) {
		s.callWaiting(ctx, r)
	}
}

// runBatch checks that every item taken ends exactly once, however the batch does.
func (s *soak) runBatch(ctx context.Context, r *rand.Rand) {
	ctx, cancel := context.WithCancel(policy.WithWaiting(ctx))
	defer cancel()
	if r.IntN(3) == 0 {
		defer time.AfterFunc(upTo(r, 50*ms), cancel).Stop()
	}
	var taken []*fake.Dependency
	items := func(yield func(*fake.Dependency) bool) {
		for range 40 {
			item := s.steps(r)
			if taken = append(taken, item); !yield(item) {
				return
			}
		}
	}
	ended, failed := make(map[*fake.Dependency]int), 0
	defer func() {
		checkSoakPanic(s.t, recover())
		for _, item := range taken {
			assert.Equal(s.t, 1, ended[item], "times that an item ended")
		}
		s.batchItems.Add(int64(len(taken)))
	}()
	err := seawall.Each(ctx, s.p, items, func(ctx context.Context, item *fake.Dependency) error { return item.Call(ctx) }, seawall.Batch[*fake.Dependency]{
		MaxConcurrent: 1 + r.IntN(20),
		Done: func(item *fake.Dependency, err error, sofar seawall.Progress) {
			ended[item]++
			failed = sofar.Failed
			if _, returned := errors.AsType[*seawall.Error](err); returned || err == nil {
				s.noteReturn(ctx, err)
			}
		},
	})
	if batch, ok := errors.AsType[*seawall.BatchError[*fake.Dependency]](err); ok {
		assert.Len(s.t, batch.Failures, failed)
		assert.Len(s.t, taken, batch.Succeeded+batch.Failed)
	} else {
		assert.NoError(s.t, err)
		assert.Zero(s.t, failed)
	}
}
