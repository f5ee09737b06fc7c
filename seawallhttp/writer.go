package seawallhttp

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
)

// A writer tells its visit when the handler starts to respond. Handlers assert
// the optional interfaces, so Unwrap alone is not enough.
type writer struct {
	http.ResponseWriter
	visit *visit
}

func (w *writer) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *writer) WriteHeader(status int) {
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.visit.respond(status)
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w *writer) Write(p []byte) (int, error) {
	w.visit.respond(http.StatusOK)
	return w.ResponseWriter.Write(p)
}

func (w *writer) WriteString(text string) (int, error) {
	w.visit.respond(http.StatusOK)
	return io.WriteString(w.ResponseWriter, text)
}

// net/http needs this much to guess a Content-Type.
const sniffBytes = 512

// ReadFrom keeps sendfile.
func (w *writer) ReadFrom(source io.Reader) (n int64, err error) {
	if w.visit.status == 0 {
		// A source that fails or hangs before its first byte has started no response.
		if n, err = io.CopyN(struct{ io.Writer }{w}, source, sniffBytes); err == io.EOF { //nolint:errorlint // CopyN returns it bare.
			return n, nil
		} else if err != nil {
			return n, err
		}
	}
	rest, err := io.Copy(w.ResponseWriter, source)
	return n + rest, err
}

func (w *writer) Flush() { _ = w.FlushError() }

func (w *writer) FlushError() error {
	err := http.NewResponseController(w.ResponseWriter).Flush()
	if !errors.Is(err, http.ErrNotSupported) {
		w.visit.respond(http.StatusOK)
	}
	return err
}

func (w *writer) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	if err == nil {
		w.visit.respond(http.StatusSwitchingProtocols)
	}
	return conn, buffer, err
}

// CloseNotify is for frameworks that assert it without checking.
func (w *writer) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(w.visit.req.Context(), func() { closed <- true })
	return closed
}
