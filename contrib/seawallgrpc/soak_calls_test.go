package seawallgrpc_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/seawall-go/seawall/policy"
)

const (
	soakMostAttempts = 4
	soakIDKey        = "call-id"
)

var (
	soakMethods  = []string{get, put, charge, list, drain, upload, chat}
	errSoakPanic = errors.New("the handler panicked on purpose")
)

type soakOutcome struct {
	method    string
	succeeded bool
}

// messagesOf returns what a stream of the call carries.
func messagesOf(id string) []string { return []string{id + "a", id + "b", id + "c"} }

// call makes one call, and checks that it got its own replies, in order, and once.
func (s *soak) call(ctx context.Context, r *rand.Rand) {
	id, method, runs := fmt.Sprint(s.calls.Add(1)), soakMethods[r.IntN(len(soakMethods))], new(atomic.Int64)
	s.runs.Store(id, runs)
	defer s.runs.Delete(id)

	ctx = metadata.AppendToOutgoingContext(ctx, soakIDKey, id)
	var cancel context.CancelFunc // Most calls have none, so that only their end can free what they hold.
	abandons := false
	switch r.IntN(10) {
	case 0:
		ctx, cancel = context.WithTimeout(ctx, upTo(r, 30*time.Millisecond))
		defer cancel()
	case 1:
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer time.AfterFunc(upTo(r, 5*time.Millisecond), cancel).Stop()
	case 2:
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		abandons = streamDescs[method] != nil
	}

	got, err := s.converse(ctx, method, id, abandons)
	want := messagesOf(id)
	if desc := streamDescs[method]; desc == nil || !desc.ServerStreams {
		want = []string{strings.Join(want, "")}
	}
	if err == nil && !abandons {
		assert.Equal(s.t, want, got, "the replies of %s", method)
	} else {
		assert.True(s.t, slices.Equal(want[:min(len(got), len(want))], got), "%s got %q", method, got)
		_, hasStatus := status.FromError(err)
		assert.True(s.t, hasStatus, "%s failed with %v", method, err)
	}
	most := int64(soakMostAttempts)
	if method == charge || method == drain {
		most = 1
	}
	assert.LessOrEqual(s.t, runs.Load(), most, "runs of %s", method)
	s.outcomes.Store(soakOutcome{method, err == nil}, nil)
}

// converse returns the replies. A caller that abandons a stream reads none.
func (s *soak) converse(ctx context.Context, method, id string, abandons bool) ([]string, error) {
	counted := grpc.OnFinish(func(error) { s.finishes.Add(1) })
	desc, requests := streamDescs[method], messagesOf(id)
	if desc == nil {
		reply, err := invoke(ctx, s.conn, method, strings.Join(requests, ""), counted)
		if err != nil {
			return nil, err
		}
		return []string{reply}, nil
	}
	stream, err := s.conn.NewStream(ctx, desc, method, counted)
	if err != nil {
		return nil, err
	}
	if !desc.ClientStreams {
		requests = []string{id}
	}
	for _, request := range requests {
		if err := stream.SendMsg(wrapperspb.String(request)); errors.Is(err, io.EOF) {
			break // RecvMsg has the status.
		} else if err != nil {
			return nil, err
		}
	}
	if err := stream.CloseSend(); err != nil || abandons {
		return nil, err
	}
	if desc.ServerStreams {
		return readAll(stream)
	}
	reply := new(text)
	if err := stream.RecvMsg(reply); err != nil {
		return nil, err
	}
	return []string{reply.GetValue()}, nil
}

// arrive counts a call outside the server's Pipeline. What it returns recovers, as a service would.
func (s *soak) arrive() (leave func(*error)) {
	s.handlers.Add(1)
	return func(err *error) {
		if value := recover(); value != nil {
			cause, _ := value.(error)
			assert.ErrorIs(s.t, cause, errSoakPanic, "%v", value)
			*err = status.Error(codes.Internal, "panic")
		} else {
			s.served.Add(1)
		}
		s.handlers.Add(-1)
	}
}

// begin counts a handler's run against its call, and returns the run's luck.
func (s *soak) begin(ctx context.Context, run int64) *rand.Rand {
	if runs, inProgress := s.runs.Load(metadata.ValueFromIncomingContext(ctx, soakIDKey)[0]); inProgress {
		runs.(*atomic.Int64).Add(1)
	}
	return rand.New(rand.NewPCG(s.seed, uint64(run)))
}

// work is what a handler does before each reply.
func (s *soak) work(ctx context.Context, r *rand.Rand) error {
	time.Sleep(upTo(r, 4*time.Millisecond))
	if r.Int64N(100) >= s.failing.Load() {
		return nil
	}
	switch r.IntN(8) {
	case 0:
		<-ctx.Done()
		return ctx.Err()
	case 1:
		time.Sleep(70 * time.Millisecond) // Past both timeouts, and deaf to them.
		return nil
	case 2:
		panic(errSoakPanic)
	case 3:
		return status.Error(codes.NotFound, "no such item")
	case 4:
		return policy.Shed(errDown)
	}
	return errDown
}

func (s *soak) serveUnary(ctx context.Context, run int64, req string) (string, error) {
	return req, s.work(ctx, s.begin(ctx, run))
}

func (s *soak) serveStream(stream grpc.ServerStream, run int64) error {
	ctx := stream.Context()
	r := s.begin(ctx, run)
	replies, err := readAll(stream)
	if err != nil {
		return err
	}
	switch method, _ := grpc.Method(ctx); method {
	case list, drain:
		replies = messagesOf(strings.Join(replies, ""))
	case upload:
		replies = []string{strings.Join(replies, "")}
	}
	for _, reply := range replies {
		if err := s.work(ctx, r); err != nil {
			return err
		}
		if err := stream.SendMsg(wrapperspb.String(reply)); err != nil {
			return err
		}
	}
	return nil
}
