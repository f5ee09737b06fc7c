package seawallhttp

import (
	"io"
	"sync/atomic"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/server"
	"github.com/seawall-go/seawall/policy"
)

// A feed is a request's body that comes from a sender who may be slow or may break off.
type feed struct {
	io.ReadCloser
	server.Upload
	closed atomic.Bool
}

func (f *feed) Read(p []byte) (int, error) {
	start := f.BeginRead()
	n, err := f.ReadCloser.Read(p)
	if f.closed.Load() { // Close can interrupt a read, whose error then says nothing of the sender.
		f.EndRead(start, nil)
	} else {
		f.EndRead(start, err)
	}
	return n, err
}

func (f *feed) Close() error {
	f.closed.Store(true)
	return f.ReadCloser.Close()
}

// excuse ends a, which failed with err, so that no policy counts it, if the sender is to blame.
func (f *feed) excuse(a *seawall.Attempt, err error) {
	if f.Faulty() {
		a.Release(policy.Ignore(err))
	}
}
