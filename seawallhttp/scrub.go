package seawallhttp

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"

	"github.com/seawall-go/seawall"
)

// net/http quotes whatever it repeats of a request or a response. Other
// RoundTrippers print URLs, and put a response's body on a line of its own.
var secrets = regexp.MustCompile(`"(?:[^"\\]|\\.)*"?|\?\S+|[^/\s]+@|(?s)\n.*`)

const (
	hidden = "…"
	// A shorter header value would match ordinary words and numbers.
	shortestSecret = 8
	// These quote only a header's name, or the scheme, which the reader needs.
	badHeaderValue = "net/http: invalid header field value for "
	badScheme      = "unsupported protocol scheme "
)

// A rewordedError has the chain of an error, and another text.
type rewordedError struct {
	text string
	err  error
}

func (e *rewordedError) Error() string { return e.text }
func (e *rewordedError) Unwrap() error { return e.err }

// Timeout and Temporary are for callers that do not unwrap, such as [os.IsTimeout].
func (e *rewordedError) Timeout() bool   { return isTimeout(e.err) }
func (e *rewordedError) Temporary() bool { return e.Timeout() }

// scrub returns err, with a text that holds no query, password or body, and no
// value of the header that was sent.
func scrub(err error, sent http.Header) error {
	if text := safeText(err, sent); text != err.Error() {
		return &rewordedError{text, err}
	}
	return err
}

//nolint:errorlint // The text of these two is known only where they are outermost.
func safeText(err error, sent http.Header) string {
	switch e := err.(type) {
	case *url.Error:
		where := hidden
		if u, err := url.Parse(e.URL); err == nil {
			where = (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}).String()
		}
		return e.Op + " " + where + ": " + safeText(e.Err, sent)
	case *seawall.Error: // From a Transport, so clean already.
		return e.Error()
	}
	text := err.Error()
	if strings.HasPrefix(text, badHeaderValue) || strings.HasPrefix(text, badScheme) {
		return text
	}
	for key, values := range sent {
		for _, value := range values {
			if len(value) >= shortestSecret && key != TimeoutHeader {
				text = strings.ReplaceAll(text, value, hidden)
			}
		}
	}
	return secrets.ReplaceAllLiteralString(text, hidden)
}
