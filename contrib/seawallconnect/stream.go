package seawallconnect

import (
	"context"
	"errors"
	"io"
	"maps"
	"net/http"
	"slices"
	"sync"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/seawall-go/seawall/internal/top/rpc"
	"github.com/seawall-go/seawall/timeout"
)

func (c *client) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return func(ctx context.Context, spec connect.Spec) connect.StreamingClientConn {
		s := &stream{spec: spec, next: next, reading: make(chan struct{})}
		if s.Settings = c.settingsFor(spec); s.Exempt {
			return next(ctx, spec)
		}
		s.ManyRequests, s.ManyReplies = spec.StreamType&connect.StreamTypeClient != 0, spec.StreamType&connect.StreamTypeServer != 0
		if s.refusal = s.Start(ctx, s); s.refusal != nil {
			s.header = http.Header{}
		}
		return s
	}
}

// A stream is the caller's, and outlasts its attempts.
type stream struct {
	rpc.Stream
	spec    connect.Spec
	next    connect.StreamingClientFunc
	refusal error // Set if it had no attempt.

	// These are the first attempt's. Its header held preset at first, and the caller
	// set added. Only that is copied, since each attempt has its own timeout and token.
	peer                  connect.Peer
	header, preset, added http.Header

	startReading sync.Once
	reading      chan struct{} // Closed once firstReply is set.
	firstReply   any           // Nil if the caller wants the headers first.
}

func (s *stream) Open(ctx context.Context, a *rpc.Attempt) (rpc.Conn, error) {
	c := &conn{stream: s, attempt: a}
	c.ctx = c.watch(ctx)
	if c.StreamingClientConn = s.next(c.ctx, s.spec); s.Begin() == 0 {
		s.peer, s.header = c.Peer(), c.RequestHeader()
		s.preset = maps.Clone(s.header)
	} else {
		maps.Copy(c.RequestHeader(), s.added.Clone())
	}
	context.AfterFunc(ctx, func() {
		// net/http does not watch the context while it waits for the next request.
		if a.Finished(ctx.Err()); s.ManyRequests && errors.Is(context.Cause(ctx), timeout.ErrExceeded) {
			_ = c.CloseResponse()
		}
	})
	return c, nil
}

func (*stream) Finish(rpc.Leg, error) {}

func (s *stream) Spec() connect.Spec         { return s.spec }
func (s *stream) Peer() connect.Peer         { return s.peer }
func (s *stream) RequestHeader() http.Header { return s.header }

func (s *stream) Send(m any) error {
	if s.refusal != nil {
		return s.refusal
	}
	var again any
	if message, ok := m.(proto.Message); ok && !s.ManyRequests {
		again, s.added = proto.Clone(message), s.header.Clone()
		maps.DeleteFunc(s.added, func(key string, values []string) bool { return slices.Equal(values, s.preset[key]) })
	}
	return s.Stream.Send(m, again)
}

func (s *stream) CloseRequest() error {
	if s.refusal != nil {
		return nil
	}
	return s.CloseSend()
}

func (s *stream) Receive(m any) error {
	s.read(m)
	return s.Stream.Receive(m)
}

// read lets the attempts read their first message, into m. It returns the last one, if any ran.
func (s *stream) read(m any) (last *conn, chosen bool) {
	s.startReading.Do(func() {
		s.firstReply = m
		close(s.reading)
	})
	leg, err := s.Wait()
	last, _ = leg.(*conn)
	return last, err == nil
}

func (s *stream) ResponseHeader() http.Header {
	if c, _ := s.read(nil); c != nil {
		return c.ResponseHeader()
	}
	return http.Header{}
}

func (s *stream) ResponseTrailer() http.Header {
	if c, _ := s.read(nil); c != nil {
		return c.ResponseTrailer()
	}
	return http.Header{}
}

func (s *stream) CloseResponse() error {
	if !s.IsSettled() {
		s.Cancel()
	}
	if c, chosen := s.read(nil); chosen {
		defer s.End(nil)
		return c.CloseResponse()
	}
	return nil
}

// A conn is one attempt of a stream.
type conn struct {
	connect.StreamingClientConn
	leg
	stream  *stream
	attempt *rpc.Attempt
	ctx     context.Context

	readAhead bool // Await has read the first reply, or ahead in its place.
	ahead     error
}

// A Connect server sends headers even before an error, so they count as a good answer only after this long.
const errorFollowsHeaders = 10 * time.Millisecond

func (c *conn) Await(ctx context.Context) (err error) {
	if len(c.ResponseHeader()) > 0 {
		defer time.AfterFunc(errorFollowsHeaders, c.attempt.Answered).Stop()
	}
	select {
	case <-ctx.Done():
		err = ctx.Err()
	case <-c.stream.reading:
		if c.stream.firstReply != nil {
			defer c.attempt.LimitStall().Stop()
			err = c.Receive(c.stream.firstReply)
			c.readAhead, c.ahead = true, err
		}
	}
	if err == nil || errors.Is(err, io.EOF) {
		return nil
	}
	_ = c.CloseResponse() // Interceptors further in wait for this.
	return err
}

func (c *conn) Send(m any) error { return c.plain(c.StreamingClientConn.Send(m)) }
func (c *conn) CloseSend() error { return c.CloseRequest() }

func (c *conn) Receive(m any) error {
	if c.readAhead {
		c.readAhead = false
		return c.ahead
	}
	return c.plain(c.StreamingClientConn.Receive(m))
}

func (c *conn) plain(err error) error {
	if errors.Is(err, io.EOF) {
		return io.EOF
	} else if err != nil {
		awaitDeadline(c.ctx)
	}
	return err
}
