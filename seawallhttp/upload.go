package seawallhttp

import (
	"fmt"
	"io"
	"net/http"
	"sync"

	"github.com/seawall-go/seawall/policy"
)

// An upload is a request's body, which is never buffered. The first attempt gets
// the original and later ones a new copy from GetBody. Without GetBody, an
// attempt that read none of the original gives it back.
type upload struct {
	unused  io.ReadCloser // The original, while no attempt has it.
	getBody func() (io.ReadCloser, error)
	exists  bool
}

func uploadOf(req *http.Request) upload {
	if req.Body == nil || req.Body == http.NoBody {
		return upload{}
	}
	return upload{req.Body, req.GetBody, true}
}

func (u *upload) canRewind() bool { return !u.exists || u.getBody != nil }

func (u *upload) closeIfUnused() {
	if u.unused != nil {
		u.unused.Close()
	}
}

// lend gives an attempt's request its body. The loan is nil if none is needed.
func (u *upload) lend(req *http.Request) (l *loan, err error) {
	switch {
	case !u.exists:
	case u.unused != nil:
		if req.Body, u.unused = u.unused, nil; u.getBody == nil {
			l = &loan{body: req.Body}
			req.Body = l
		}
	case u.getBody == nil: // Only a Classify that drops marks leads here.
		err = policy.NoRetry(fmt.Errorf("seawallhttp: cannot resend the body: %w", http.ErrBodyReadAfterClose))
	default:
		if req.Body, err = u.getBody(); err != nil {
			err = errGetBody(err)
		}
	}
	return l, err
}

func errGetBody(err error) error {
	return policy.Ignore(fmt.Errorf("seawallhttp: GetBody: %w", scrub(err, nil)))
}

// A loan is one attempt's use of a body that can be read only once. It puts off
// closing until it is known that no other attempt will need the body.
type loan struct {
	body io.ReadCloser

	mu     sync.Mutex
	kept   bool // The body will not be given back, so Close closes it.
	closed bool
}

func (l *loan) Read(p []byte) (int, error) {
	l.mu.Lock()
	closed := l.closed
	l.kept = l.kept || !closed
	l.mu.Unlock()
	if closed {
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
func (u *upload) settle(l *loan, err error, unsent bool) error {
	if l == nil {
		return err
	}
	l.mu.Lock()
	if unsent && !l.kept {
		l.closed, u.unused = true, l.body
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
