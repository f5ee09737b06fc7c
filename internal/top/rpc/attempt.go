package rpc

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// An Attempt is one try of a Stream, and the whole stream once it is chosen.
type Attempt struct {
	*seawall.Attempt
	stream    *Stream
	conn      Conn
	ctx       context.Context
	allowance time.Duration // What the timeouts gave it.
	received  error         // What ended its replies.

	sentAll, ended atomic.Bool
	finishErr      error
	steps          atomic.Int32
	ending         sync.Once
}

func (s *Stream) open(ctx context.Context, held *seawall.Attempt) (_ *Attempt, err error) {
	a := &Attempt{Attempt: held, stream: s, ctx: ctx}
	if deadline, ok := held.Deadline(); ok {
		a.allowance = time.Until(deadline)
	}
	// An HTTP handler's deadline is called off once it responds. The library would send
	// it on as a fixed one, and the server would cut the stream that the handler relays.
	if s.ManyReplies && ctx.Value(http.ServerContextKey) != nil {
		ctx = undated{ctx}
	}
	if a.conn, err = s.driver.Open(ctx, a); err != nil {
		return nil, a.judged(err)
	}
	return a, nil
}

// An undated context ends with its parent, but shows no deadline.
type undated struct{ context.Context }

func (undated) Deadline() (time.Time, bool) { return time.Time{}, false }

func (a *Attempt) judged(err error) error {
	_, err = a.stream.judged(a.ctx, a.conn, err)
	return err
}

func (a *Attempt) forCaller(err error) error {
	_, err = a.stream.ForCaller(a.judged(err))
	return err
}

// Finished tells of an end that no method may report, such as a cancelled context. Call it at most once.
func (a *Attempt) Finished(err error) {
	a.finishErr = err
	a.endIfDue()
}

// endIfDue ends the stream at the second of two steps, which come in either
// order: it was chosen, and it finished. The Pipeline ends the other attempts.
func (a *Attempt) endIfDue() {
	if a.steps.Add(1) == 2 {
		a.end(a.finishErr)
	}
}

func (a *Attempt) end(cause error) {
	a.ending.Do(func() {
		var err error
		if cause != nil {
			err = a.forCaller(cause)
		}
		if policy.IsShed(err) {
			policy.ReportShed(a.stream.Context)
		}
		a.ended.Store(a.ctx.Err() == nil)
		a.Release(err)
		a.stream.finish(a.conn, err)
	})
}

func (a *Attempt) send(m any) error {
	defer a.LimitStall().Stop()
	switch err := a.conn.Send(m); {
	case isNilOrEOF(err):
		return err
	case a.ended.Load() && a.stream.Library.StatusOf(err).Code == Canceled: // By Release, so receive has the status.
		return io.EOF
	default:
		return a.forCaller(err)
	}
}

func (a *Attempt) receive(m any) error {
	if a.received != nil {
		return a.received
	}
	if !a.stream.ManyReplies && a.allowance > 0 && a.sentAll.Load() {
		defer a.limit("Timeout.Attempt or Timeout.Total", a.allowance).Stop()
	} else {
		defer a.LimitStall().Stop()
	}
	if a.received = a.conn.Receive(m); !isNilOrEOF(a.received) {
		cause := a.received
		a.received = a.forCaller(cause)
		a.end(cause)
	} else if a.received != nil {
		a.end(nil)
	}
	return a.received
}

// A Watchdog ends an Attempt that stalls, unless it is stopped.
type Watchdog struct{ timer *time.Timer }

// LimitStall times one send or receive.
func (a *Attempt) LimitStall() Watchdog { return a.limit("WithStallTimeout", a.stream.Stall) }

func (a *Attempt) limit(setting string, d time.Duration) Watchdog {
	if d <= 0 {
		return Watchdog{}
	}
	return Watchdog{time.AfterFunc(d, func() {
		a.Cancel(fmt.Errorf("the stream stalled for %v, the limit of %s: %w", d.Round(time.Millisecond), setting, timeout.ErrExceeded))
	})}
}

// Stop calls the limit off.
func (w Watchdog) Stop() {
	if w.timer != nil {
		w.timer.Stop()
	}
}
