package seawallhttp

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

func sendsBody(req *http.Request) bool { return req.Body != nil && req.Body != http.NoBody }

func canRewind(req *http.Request) bool { return !sendsBody(req) || req.GetBody != nil }

// lendBody gives an attempt's request its body, which is never buffered. The first
// attempt gets the original and later ones a new copy from GetBody. Without GetBody,
// it gets a loan, which is nil otherwise.
func (c *call) lendBody(req *http.Request) (l *loan, err error) {
	switch {
	case !sendsBody(req):
	case !c.bodyTaken:
		if c.bodyTaken = true; req.GetBody == nil {
			l = &loan{body: req.Body}
			req.Body = l
		}
	case req.GetBody == nil: // Only a Classify that drops marks leads here.
		err = policy.NoRetry(fmt.Errorf("seawallhttp: cannot resend the body: %w", http.ErrBodyReadAfterClose))
	default:
		if req.Body, err = req.GetBody(); err != nil {
			err = errGetBody(err)
		}
	}
	return l, err
}

func errGetBody(err error) error {
	return policy.Ignore(fmt.Errorf("seawallhttp: GetBody: %w", scrub(err, nil)))
}

// A loan is one use of a request's body. It knows whether the body was read, and
// puts off closing until it is known that no other attempt will need the body.
type loan struct {
	body io.ReadCloser
	read atomic.Bool

	mu     sync.Mutex
	kept   bool // The body will not be given back, so Close closes it.
	closed bool
}

func (l *loan) Read(p []byte) (int, error) {
	l.read.Store(true)
	l.mu.Lock()
	l.kept = l.kept || !l.closed
	kept := l.kept
	l.mu.Unlock()
	if !kept { // The next attempt may have it.
		return 0, http.ErrBodyReadAfterClose
	}
	return l.body.Read(p)
}

func (l *loan) Close() error {
	l.mu.Lock()
	due := l.kept && !l.closed
	l.closed = true
	l.mu.Unlock()
	if due {
		return l.body.Close()
	}
	return nil
}

// settle gives the body back if another attempt can use it, and returns the
// attempt's error with the marks that follow from what became of the body.
func (c *call) settle(l *loan, err error, unsent bool) error {
	if l == nil {
		return err
	}
	l.mu.Lock()
	if unsent && !l.kept {
		l.closed, c.bodyTaken = true, false
		l.mu.Unlock()
		return err
	}
	overdue := l.closed && !l.kept
	l.kept = true
	l.mu.Unlock()

	if overdue {
		l.body.Close()
	}
	return policy.NoRetry(err)
}

// A body in memory that is no larger goes out in one write, unless it is wrapped.
const uploadStep = 32 << 10

// A feed is a request's body on its way out. It is read again only when the
// connection has taken the last step, so each read restarts the timeouts.
type feed struct {
	io.ReadCloser
	x      *exchange
	closed atomic.Bool
}

// feedBody times the reads of x's body, and of any copy that net/http asks for.
func (x *exchange) feedBody() {
	req := &x.req
	if !sendsBody(req) {
		return
	}
	if _, inMemory := req.Body.(io.WriterTo); inMemory && req.ContentLength > 0 && req.ContentLength <= uploadStep {
		x.getSmallBody = req.GetBody
		return
	}
	req.Body = &feed{ReadCloser: req.Body, x: x}
	if getBody := req.GetBody; getBody != nil {
		req.GetBody = func() (io.ReadCloser, error) {
			body, err := getBody()
			if err != nil {
				return nil, err
			}
			return &feed{ReadCloser: body, x: x}, nil
		}
	}
}

func (f *feed) Read(p []byte) (int, error) {
	start := f.x.source.BeginRead()
	n, err := f.ReadCloser.Read(p[:min(len(p), uploadStep)]) // HTTP/2 would take up to 512 KiB.
	if f.closed.Load() {                                     // Close can interrupt a read, whose error then says nothing of the source.
		f.x.source.EndRead(start, nil)
	} else {
		f.x.source.EndRead(start, err)
	}
	if n > 0 || err == io.EOF {
		f.x.progress.attempt.Progress()
	}
	return n, err
}

func (f *feed) Close() error {
	f.closed.Store(true)
	return f.ReadCloser.Close()
}

// excuse sees to it that no policy counts err, if the source of the body is to blame.
func (x *exchange) excuse(a *seawall.Attempt, err error) error {
	if x.source.Broken() || x.smallBodyIsBroken() {
		return policy.Ignore(err) // No retry or fallback can supply the rest.
	}
	if x.source.Faulty() {
		a.Release(policy.Ignore(err))
	}
	return err
}

// A small file passes for a body in memory, and so had no feed. A copy shows whether it can be read.
func (x *exchange) smallBodyIsBroken() bool {
	if x.getSmallBody == nil {
		return false
	}
	body, err := x.getSmallBody()
	if err != nil {
		return false // A retry reports that.
	}
	defer body.Close()
	_, err = io.CopyN(io.Discard, body, x.req.ContentLength)
	return err != nil
}
