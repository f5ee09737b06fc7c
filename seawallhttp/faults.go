package seawallhttp

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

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
