package seawallhttp

import (
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"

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
