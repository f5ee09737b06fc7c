package seawallhttp

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall/policy"
)

// A ResponseError is a response that failed. It holds only the status, so that
// no header or body can reach a log through it.
type ResponseError struct{ StatusCode int }

func (e *ResponseError) Error() string {
	return strings.TrimSpace("HTTP " + strconv.Itoa(e.StatusCode) + " " + http.StatusText(e.StatusCode))
}

// Classify is what a [Transport] makes of a response or an error by default.
//
// A status below 400 is a success, and any other is a [*ResponseError]. A 408, a
// 429 and a 5xx are failures, to be retried no sooner than Retry-After says, or
// are shed if they carry the mark. The other 4xx, 501 and 505 are Permanent.
//
// An error is a failure to be retried, except that an untrusted certificate or a
// server that does not speak TLS is NoRetry, and a request that net/http will
// not send is Permanent, since it says nothing against the dependency.
func Classify(resp *http.Response, err error) error {
	if err != nil {
		return classifyError(err)
	}
	status := resp.StatusCode
	if status < http.StatusBadRequest {
		return nil
	}
	err = &ResponseError{status}
	if !isFailure(status) {
		return policy.Permanent(err)
	}
	if wait := retryAfter(resp.Header); wait > 0 {
		err = policy.RetryAfter(err, wait)
	}
	if mayBeShed(status) && isShed(resp.Header) {
		return policy.Shed(err)
	}
	return err
}

func isFailure(status int) bool {
	return isServerFault(status) || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests
}

// A 501 or a 505 is an answer about the request, which any caller can provoke.
func isServerFault(status int) bool {
	return status >= http.StatusInternalServerError && status != http.StatusNotImplemented && status != http.StatusHTTPVersionNotSupported
}

// net/http gives these errors no type.
var badRequestErrors = []string{
	"net/http: invalid header",
	"net/http: invalid trailer",
	"net/http: invalid method",
	"net/http: can't write control character",
	"unsupported protocol scheme",
	"http: no Host in request URL",
	"invalid Host header",
	"invalid Upgrade request header",
	"invalid Connection request header",
	"invalid Transfer-Encoding request header",
	"invalid request :path",
	"request header list larger than peer's advertised limit",
	"request body larger than specified content length",
	"http: ContentLength=",
	"http: Request.ContentLength=",
}

func classifyError(err error) error {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if untrusted || notTLS {
		return policy.NoRetry(err)
	}
	text := err.Error()
	if slices.ContainsFunc(badRequestErrors, func(part string) bool { return strings.Contains(text, part) }) {
		return policy.Permanent(err)
	}
	return err
}

// A verdict is the context of a response's request, when the Transport saw more
// in the response than [Classify] would: the failure of its call, or a success
// with a status that is usually a failure.
type verdict struct {
	context.Context
	resp *http.Response
	err  error
}

// Check turns a failed response into an error, for a call made inside
// [seawall.DoOr] or another Pipeline:
//
//	resp, err := seawallhttp.Check(client.Do(req))
//
// A success is returned as it is. Otherwise Check closes the body, and returns
// the [*seawall.Error] with which the [Transport] gave up or, if the response did
// not come through one, what [Classify] makes of it. An error from the client
// loses the URL's query and password from its text.
func Check(resp *http.Response, err error) (*http.Response, error) {
	if err != nil {
		return nil, scrub(err, nil)
	}
	err = Classify(resp, nil)
	if resp.Request != nil {
		if v, ok := resp.Request.Context().(*verdict); ok && v.resp == resp {
			err = v.err
		}
	}
	if err == nil {
		return resp, nil
	}
	interrupt := func() { resp.Body.Close() }
	if b, ok := resp.Body.(*body); ok {
		interrupt = b.interrupt
	}
	discard(resp, interrupt)
	return nil, err
}
