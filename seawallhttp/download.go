package seawallhttp

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// A download is resumed this often, and once more for each bytesPerResumption that
// has arrived. So a server that sends a few bytes each time gets no storm.
const freeResumptions, bytesPerResumption = 20, 32 << 10

var errOtherVersion = policy.Permanent(errors.New("the resource has changed, or the server did not send the rest of it"))

// A download is the body of a GET that asks for the rest when it is cut or stalls.
type download struct {
	transport *Transport
	req       *http.Request
	ctx       context.Context // That of the resumptions, which Close ends.
	cancel    context.CancelFunc
	piece     atomic.Pointer[body]

	rest                  span
	received, resumptions int64
	err                   error
}

// A span is the bytes from first to last of one version of a resource.
type span struct {
	validator, encoding string
	first, last, size   int64
}

func (s *span) length() int64 { return s.last - s.first + 1 }

// validatorOf is empty without a strong validator. A recent date is none, since the
// resource could change twice within the second that it names.
func validatorOf(h http.Header) string {
	tag := first(h, "Etag")
	if strings.HasPrefix(tag, `"`) {
		return tag
	}
	if modified, ok := dateIn(h, "Last-Modified"); ok && tag == "" && serverTime(h).Sub(modified) >= time.Minute {
		return first(h, "Last-Modified")
	}
	return ""
}

// read sets s to what resp holds, and reports false if that is not certain.
func (s *span) read(resp *http.Response) bool {
	*s = span{validatorOf(resp.Header), first(resp.Header, "Content-Encoding"), 0, resp.ContentLength - 1, resp.ContentLength}
	if resp.StatusCode == http.StatusPartialContent {
		if _, err := fmt.Sscanf(first(resp.Header, "Content-Range"), "bytes %d-%d/%d", &s.first, &s.last, &s.size); err != nil {
			return false
		}
	}
	return s.validator != "" && s.first >= 0 && resp.ContentLength > 0 && s.length() == resp.ContentLength
}

// startDownload is deliver for a success that can be resumed. It reports false for any other.
func (c *call) startDownload(x *exchange) bool {
	resp := x.resp
	hasRanges := resp.StatusCode == http.StatusPartialContent || resp.StatusCode == http.StatusOK && first(resp.Header, "Accept-Ranges") == "bytes"
	isPlainGet := (c.req.Method == http.MethodGet || c.req.Method == "") && c.safety != atMostOnce && !sendsBody(c.req)
	if !hasRanges || !isPlainGet || resp.Uncompressed || len(resp.Trailer) > 0 || resp.Body == http.NoBody {
		return false
	}
	d := &download{transport: c.transport, req: c.req}
	if !d.rest.read(resp) {
		return false
	}
	d.ctx, d.cancel = context.WithCancel(c.req.Context())
	d.readFrom(c.req.Context(), x)
	resp.Body = d
	return true
}

// readFrom makes the body of x the next piece.
func (d *download) readFrom(ctx context.Context, x *exchange) {
	x.body.resumes = d.resumptions < freeResumptions+d.received/bytesPerResumption
	x.deliver(ctx)
	d.piece.Store(&x.body)
}

func (d *download) Read(p []byte) (n int, err error) {
	for n == 0 && d.err == nil {
		piece := d.piece.Load()
		n, err = piece.Read(p)
		d.rest.first += int64(n)
		d.received += int64(n)
		switch {
		case err == nil:
			return n, nil
		case d.rest.length() == 0: // Nothing is missing, even if the stream was reset.
			d.err = io.EOF
		case err == io.EOF || !piece.resumes || d.ctx.Err() != nil: //nolint:errorlint // A reader returns it bare.
			d.err = err
		default:
			piece.Close()
			d.err = d.resume(err)
		}
	}
	if d.err != nil {
		d.cancel()
	}
	return n, d.err
}

func (d *download) Close() error {
	d.cancel() // First, so that the read which this interrupts resumes nothing.
	return d.piece.Load().Close()
}

// resume asks for the rest in a call of its own, which the Pipeline may retry or refuse.
func (d *download) resume(cut error) error {
	c := call{transport: d.transport, req: d.req.WithContext(d.ctx), safety: safeToRace, timeout: marksOf(d.req).Timeout, rest: new(d.rest)}
	c.req.Header = http.Header{}
	maps.Copy(c.req.Header, d.req.Header)
	c.req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", d.rest.first, d.rest.last))
	c.req.Header.Set("If-Range", d.rest.validator)
	x, err := c.run()
	if err == nil {
		d.resumptions++
		d.readFrom(d.ctx, x)
		return nil
	}
	if x != nil {
		x.discard()
		x.body.attempt.Release(nil)
	}
	if d.ctx.Err() != nil {
		return context.Cause(d.ctx)
	}
	// The reason is only text, or its marks would keep the caller from starting again.
	return &rewordedError{fmt.Sprintf("%v; the download was not resumed: %v", cut, err), cut}
}

// accept is the last step of an attempt to resume. It waits for a first byte, so
// that a resumption which brings none is a failed attempt.
func (s *span) accept(resp *http.Response) error {
	if got := new(span); resp.StatusCode != http.StatusPartialContent || !got.read(resp) || *got != *s {
		return errOtherVersion
	}
	head := make([]byte, 1)
	if _, err := io.ReadFull(resp.Body, head); err != nil {
		return scrub(err, nil)
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(head), resp.Body), resp.Body}
	return nil
}
