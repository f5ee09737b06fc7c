package policy_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

func TestJudgeReadsMarksThroughWrapping(t *testing.T) {
	down := fake.ErrDown
	for name, c := range map[string]struct {
		err  error
		want policy.Result
	}{
		"plain":                {down, policy.Result{Outcome: policy.Failed}},
		"someone else's end":   {context.Canceled, policy.Result{Outcome: policy.Failed}},
		"a socket's deadline":  {os.ErrDeadlineExceeded, policy.Result{Outcome: policy.TimedOut}},
		"permanent":            {policy.Permanent(down), policy.Result{Outcome: policy.Denied}},
		"backoff's permanent":  {backoff.Permanent(down), policy.Result{Outcome: policy.Denied}},
		"conflict":             {policy.Conflict(down), policy.Result{Outcome: policy.Conflicted}},
		"ignore":               {policy.Ignore(down), policy.Result{Outcome: policy.Ignored}},
		"ignore over shed":     {policy.Ignore(policy.Shed(down)), policy.Result{Outcome: policy.Ignored}},
		"no retry":             {policy.NoRetry(down), policy.Result{Outcome: policy.Failed, NoRetry: true}},
		"shed":                 {policy.Shed(down), policy.Result{Outcome: policy.Refused}},
		"shed over permanent":  {policy.Shed(policy.Permanent(down)), policy.Result{Outcome: policy.Refused}},
		"permanent over shed":  {policy.Permanent(policy.Shed(down)), policy.Result{Outcome: policy.Denied}},
		"unsent":               {policy.Unsent(down), policy.Result{Outcome: policy.Failed, Unsent: true}},
		"unsent in a join":     {errors.Join(policy.Unsent(down), down), policy.Result{Outcome: policy.Failed}},
		"no retry in a join":   {errors.Join(down, policy.NoRetry(down)), policy.Result{Outcome: policy.Failed, NoRetry: true}},
		"a wait in the past":   {policy.RetryAfter(down, -time.Second), policy.Result{Outcome: policy.Failed}},
		"the longer wait wins": {policy.RetryAfter(policy.RetryAfter(down, 2), 1), policy.Result{Outcome: policy.Failed, RetryAfter: 2}},
	} {
		assert.Equal(t, c.want, policy.Judge(t.Context(), c.err), name)
		assert.Equal(t, c.want, policy.Judge(t.Context(), fmt.Errorf("get: %w", c.err)), name)
		assert.Equal(t, c.want.Outcome == policy.Refused, policy.IsShed(c.err), name)
	}
}

func TestJudgeTellsCancellingFromExpiry(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	expired, stop := context.WithTimeout(t.Context(), -1)
	defer stop()
	byTimer, end := context.WithCancelCause(t.Context())
	end(context.DeadlineExceeded)

	for ctx, want := range map[context.Context]policy.Outcome{cancelled: policy.Canceled, expired: policy.Expired, byTimer: policy.Expired} {
		assert.Equal(t, want, policy.Judge(ctx, fake.ErrDown).Outcome)
		assert.Equal(t, policy.Succeeded, policy.Judge(ctx, nil).Outcome)
		assert.Equal(t, policy.Denied, policy.Judge(ctx, policy.Permanent(fake.ErrDown)).Outcome)
	}
}

func TestMarksKeepTextAndChainAndLeaveNilAlone(t *testing.T) {
	cause := &fs.PathError{Op: "open", Path: "a", Err: fs.ErrNotExist}
	retryAfter := func(err error) error { return policy.RetryAfter(err, time.Second) }
	for _, mark := range []func(error) error{policy.Permanent, policy.Conflict, policy.Ignore, policy.NoRetry, policy.Shed, policy.Unsent, retryAfter} {
		assert.NoError(t, mark(nil))
		assert.EqualError(t, mark(cause), cause.Error())
		assert.ErrorIs(t, mark(cause), fs.ErrNotExist)
		assert.ErrorAs(t, mark(cause), new(*fs.PathError))
	}
}

func TestPriorityIsNormalByDefaultAndStaysInRange(t *testing.T) {
	assert.Equal(t, policy.Normal, policy.PriorityOf(t.Context()))
	assert.Equal(t, policy.Critical, policy.PriorityOf(policy.WithPriority(t.Context(), 100)))
	assert.Equal(t, policy.Background, policy.PriorityOf(policy.WithPriority(t.Context(), -100)))
	assert.Equal(t, "[background background normal critical critical]", fmt.Sprint([]policy.Priority{-128, -1, 0, 1, 127}))
}
