package seawallhttp

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/oauth"
	"github.com/seawall-go/seawall/policy"
)

// The faults of one request or one caller, which have no type that we can import.
// A test has net/http itself produce each of these texts.
var callerFaults = []string{
	// A request that net/http will not send.
	"net/http: invalid header",
	"net/http: invalid trailer",
	"net/http: invalid method",
	"net/http: can't write control character",
	"unsupported protocol scheme",
	"http: no Host in request URL",
	"idna: ",
	"invalid Host header",
	"invalid Trailer key",
	"invalid Upgrade request header",
	"invalid Connection request header",
	"invalid Transfer-Encoding request header",
	"invalid request :path",
	"request header list larger than peer's advertised limit",
	"request body larger than specified content length",
	"http: ContentLength=",
	"http: Request.ContentLength=",

	// A proxy's answer to CONNECT, of which net/http keeps only the words.
	"Proxy Authentication Required",
}

func classifyError(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return policy.NoRetry(err)
	}
	if notTLS, ok := errors.AsType[tls.RecordHeaderError](err); ok {
		if string(notTLS.RecordHeader[:]) == "HTTP/" { // An http.Client does this only for an error that is not wrapped.
			err = fmt.Errorf("%w: %w", http.ErrSchemeMismatch, err)
		}
		return policy.NoRetry(err)
	}
	if isCallersFault(err) {
		return policy.Ignore(err)
	}
	return err
}

func isCallersFault(err error) bool {
	text := err.Error()
	return isBadAddress(err) || oauth.IsRefusedGrant(text) ||
		slices.ContainsFunc(callerFaults, func(part string) bool { return strings.Contains(text, part) })
}

var hostName = regexp.MustCompile(`^(\w([\w-]{0,61}\w)?(\.|$))+$`)

// isBadAddress is true of an address that can never work. A name that is well
// formed but not found may be an outage of the dependency.
func isBadAddress(err error) bool {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok {
		return lookup.IsNotFound && !hostName.MatchString(lookup.Name)
	}
	address, ok := errors.AsType[*net.AddrError](err)
	return ok && address.Err != "no suitable address found"
}

func isTimeout(err error) bool {
	var timed interface{ Timeout() bool }
	return errors.As(err, &timed) && timed.Timeout()
}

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
