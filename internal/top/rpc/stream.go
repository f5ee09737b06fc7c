package rpc

import (
	"context"
	"errors"
	"io"
	"sync"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/stack"
	"github.com/seawall-go/seawall/policy"
)

// A Driver makes the attempts of one Stream with its library.
type Driver interface {
	// Open begins an attempt. It returns a Conn even with an error.
	Open(ctx context.Context, a *Attempt) (Conn, error)
	// Finish is told once how the call ended. last is nil if no attempt ran.
	Finish(last Leg, err error)
}

// A Conn is the library's stream. Its methods return [io.EOF] bare.
type Conn interface {
	Leg
	Send(m any) error
	CloseSend() error
	Receive(m any) error
	// Await follows the one request of a stream. It returns nil once the answer has begun well.
	Await(ctx context.Context) error
}

// A Stream is a client's streaming call. If it has one request, its attempts run
// on a goroutine that ends when the answer begins: opening a stream must not wait
// for the server, and a caller that is slow to read must not time out.
type Stream struct {
	Call
	ManyRequests, ManyReplies bool
	// Context ends when the call does. Cancel ends both.
	Context context.Context
	Cancel  context.CancelFunc
	driver  Driver

	opened chan struct{} // Closed once first is set.
	first  *Attempt      // The caller sends on it, and so learns at once of a bad message.

	requested chan struct{} // Closed once the caller has sent the one request, or never will.
	sending   sync.Mutex    // Held while it does.
	request   any           // A copy, since the caller may reuse its own. Nil if it cannot be resent.

	settled  chan struct{} // Closed once the rest are set.
	chosen   *Attempt
	last     Leg
	err      error
	panicked any
}

var (
	errSentTwice = errors.New("the stream takes one request, and has sent it")
	errGoexit    = errors.New("an interceptor or a hook called runtime.Goexit")
)

// Start returns once an attempt is open, or the call has failed.
func (s *Stream) Start(ctx context.Context, d Driver) error {
	s.Context, s.Cancel = context.WithCancel(ctx)
	s.driver, s.settled = d, make(chan struct{})
	if s.ManyRequests { // The server may say nothing until the client is done, so there is no answer to wait for.
		s.hold(s.open)
		s.first = s.chosen
		close(s.settled)
		return s.err
	}
	s.opened, s.requested = make(chan struct{}), make(chan struct{})
	go func() {
		stack.Grow()
		defer close(s.settled)
		defer func() { s.panicked = recover() }()
		s.err = s.Library.WithStatus(errGoexit, Status{Code: Internal, Message: errGoexit.Error()})
		s.hold(s.exchange)
	}()
	select {
	case <-s.opened:
	case <-s.settled:
		if _, err := s.Wait(); s.first == nil {
			return err
		}
	}
	return nil
}

// hold runs attempts until one is chosen, which then owns the permits.
func (s *Stream) hold(attempt func(context.Context, *seawall.Attempt) (*Attempt, error)) {
	opts := s.Options()
	if s.chosen, _, s.err = seawall.Hold(s.Context, s.Pipeline, attempt, opts[:]...); s.err != nil {
		s.last, s.err = s.ForCaller(s.err)
		s.finish(s.last, s.err)
		return
	}
	s.last = s.chosen.conn
	s.chosen.endIfDue()
}

func (s *Stream) finish(last Leg, err error) {
	s.driver.Finish(last, err)
	s.Cancel()
}

// exchange is one attempt of a stream with one request.
func (s *Stream) exchange(ctx context.Context, held *seawall.Attempt) (*Attempt, error) {
	a, err := s.open(ctx, held)
	if err != nil {
		return nil, err
	}
	if s.first == nil {
		s.first = a
		close(s.opened)
		select {
		case <-s.requested:
		case <-ctx.Done():
		}
	} else { // A failure here ends the stream, and shows below.
		_ = a.conn.Send(s.request)
		_ = a.conn.CloseSend()
	}
	s.sending.Lock() // Until Send has returned, the request may still leave.
	canResend := s.request != nil
	s.sending.Unlock()
	switch err := a.conn.Await(ctx); {
	case err == nil:
		return a, nil
	case canResend:
		return nil, a.judged(err)
	default:
		return nil, policy.NoRetry(a.judged(err))
	}
}

// Send sends m. If it is the stream's one request, again is a copy to resend, or nil for none.
func (s *Stream) Send(m, again any) error {
	if s.ManyRequests {
		return s.first.send(m)
	}
	s.sending.Lock()
	defer s.sending.Unlock()
	if isClosed(s.requested) {
		return s.Library.WithStatus(errSentTwice, Status{Code: Internal, Message: errSentTwice.Error()})
	}
	defer close(s.requested)
	s.request = again
	if err := s.first.conn.Send(m); !isNilOrEOF(err) && s.first.ctx.Err() == nil { // Otherwise Receive has the status.
		return err
	}
	return s.first.conn.CloseSend()
}

// CloseSend says that no request follows.
func (s *Stream) CloseSend() error {
	if !s.ManyRequests {
		s.sending.Lock()
		defer s.sending.Unlock()
		if isClosed(s.requested) {
			return nil
		}
		defer close(s.requested)
	}
	s.first.sentAll.Store(true)
	return s.first.conn.CloseSend()
}

// Receive reads a reply into m.
func (s *Stream) Receive(m any) error {
	if _, err := s.Wait(); err != nil {
		return err
	}
	return s.chosen.receive(m)
}

// End ends a stream whose attempt is chosen. err is the library's, or nil for a good end.
func (s *Stream) End(err error) { s.chosen.end(err) }

// IsSettled reports whether Wait would return at once.
func (s *Stream) IsSettled() bool { return isClosed(s.settled) }

// Wait blocks until an attempt is chosen or the call has failed. It returns the last attempt, if any ran.
func (s *Stream) Wait() (Leg, error) {
	<-s.settled
	if s.panicked != nil {
		panic(s.panicked)
	}
	return s.last, s.err
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A wrapped io.EOF is a failure.
func isNilOrEOF(err error) bool { return err == nil || err == io.EOF } //nolint:errorlint // See above.
