package seawallhttp

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/timeout"
)

// ErrStalled is the error of a read of a response's body that blocked for longer
// than the [Transport] allows. It also matches [timeout.ErrExceeded].
var ErrStalled = fmt.Errorf("seawallhttp: the response's body stalled: %w", timeout.ErrExceeded)

// A body is a response's body that releases its attempt when it ends.
type body struct {
	source   io.ReadCloser
	attempt  *seawall.Attempt
	stall    limit // Its length is zero for none.
	upgraded bool
	resumes  bool // A download asks for the rest if this piece fails.

	// The attempt's timer serves the whole body. It is left running between reads, and looks
	// at readingSince when it fires, which is far cheaper than setting it for each.
	mu                    sync.Mutex
	readingSince          clock.Instant // Zero between reads.
	armed, stalled, ended bool
	caller                context.Context
	unwatch               func() bool
}

// Most bodies end within firstLook, and so never pay for watching their context.
const firstLook = 50 * time.Millisecond

// start also sees to it that a body which is abandoned with its request frees its permits.
func (b *body) start(caller context.Context) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.caller = caller
	b.lookIn(min(firstLook, cmp.Or(b.stall.length, firstLook)))
}

// lookIn needs mu.
func (b *body) lookIn(d time.Duration) {
	steps.Of(b.attempt).After(d, b)
	b.armed = true
}

func (b *body) Read(p []byte) (int, error) {
	b.beginRead()
	n, err := b.source.Read(p)

	b.mu.Lock()
	b.readingSince = 0
	stalled := b.stalled
	b.mu.Unlock()
	switch {
	case err == nil:
	case stalled: // Even for EOF: a server that sees us leave may end the body early.
		err = b.stallError()
	case err == io.EOF: //nolint:errorlint // A reader returns it bare.
		b.release(nil)
	default:
		err = scrub(err, nil)
		b.release(err)
	}
	return n, err
}

// Close is no failure, however much is unread: the dependency did its part.
func (b *body) Close() error {
	if b.end() { // First, so that a read which this interrupts reports nothing.
		defer b.attempt.Release(nil)
	}
	return b.source.Close()
}

func (b *body) stallError() error {
	return b.stall.exceeded("seawallhttp: reading the response's body", ErrStalled)
}

func (b *body) interrupt() { b.attempt.Cancel(nil) }

func (b *body) release(err error) {
	if b.resumes {
		err = policy.Ignore(err) // Or a long download would open the breaker on itself. A failed resumption counts.
	}
	if b.end() {
		b.attempt.Release(err)
	}
}

// end reports whether this is the first end of the body.
func (b *body) end() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.ended {
		return false
	}
	b.ended = true
	if b.unwatch != nil {
		b.unwatch()
	}
	return true
}

func (b *body) beginRead() {
	if b.stall.length == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.readingSince = clock.Now()
	if !b.armed && !b.ended {
		b.lookIn(b.stall.length)
	}
}

// Wake looks whether the caller has left, or a read has stalled.
func (b *body) Wake() {
	if !b.look() {
		return
	}
	b.release(b.stallError()) // This ends the attempt's context, and so the read.
	if b.upgraded {
		b.source.Close()
	}
}

func (b *body) look() (stalled bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	// An upgraded body outlives its request, as it does in net/http.
	if b.unwatch == nil && b.caller.Done() != nil && !b.upgraded && !b.ended {
		b.unwatch = context.AfterFunc(b.caller, func() { b.release(b.caller.Err()) })
	}
	if b.armed = b.readingSince != 0 && !b.ended; !b.armed {
		return false
	}
	if left := b.stall.length - clock.Now().Sub(b.readingSince); left > 0 {
		b.lookIn(left)
		return false
	}
	b.stalled = true
	return true
}

// An emptyBody waits for the trailers of a response that has no content.
type emptyBody struct {
	*body
	from, to *http.Response
	done     chan struct{}
	err      error
}

// withTrailersToCome reads b to its end in the background, so that its permits come
// back even if nobody closes it. That writes to resp, so the caller gets a copy.
func withTrailersToCome(resp *http.Response, b *body) *http.Response {
	e := &emptyBody{body: b, from: resp, to: new(*resp), done: make(chan struct{})}
	e.to.Body, e.to.Trailer = e, resp.Trailer.Clone()
	go func() {
		defer close(e.done)
		defer b.Close()
		_, e.err = io.Copy(io.Discard, b)
	}()
	return e.to
}

func (e *emptyBody) Read([]byte) (int, error) {
	<-e.done
	e.to.Trailer = e.from.Trailer
	return 0, cmp.Or(e.err, io.EOF)
}

func (e *emptyBody) Close() error {
	e.release(nil) // This ends the read.
	return nil
}

// An upgradedBody is the connection that a 101 response hands over.
type upgradedBody struct {
	*body
	io.Writer
}

// CloseWrite lets a proxy pass on a half-close.
func (b upgradedBody) CloseWrite() error {
	if conn, ok := b.source.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return http.ErrNotSupported
}

// Reading a discarded body to its end saves its connection, which is worth only so much.
const (
	drainBytes = 256 << 10
	drainTime  = 100 * time.Millisecond
)

// discard closes a body that nobody will read. interrupt must end a read of it.
func discard(resp *http.Response, interrupt func()) {
	defer resp.Body.Close()
	if resp.Body == http.NoBody || resp.ContentLength > drainBytes || resp.StatusCode == http.StatusSwitchingProtocols {
		return
	}
	defer time.AfterFunc(drainTime, interrupt).Stop()
	_, _ = io.CopyN(io.Discard, resp.Body, drainBytes+1) // At worst the connection is lost.
}
