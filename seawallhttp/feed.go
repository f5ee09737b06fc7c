package seawallhttp

import (
	"io"
	"sync/atomic"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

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
