package seawallhttp

import (
	"context"
	"net/http"
	"strconv"
	"strings"

	"github.com/seawall-go/seawall/internal/steps"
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
// 429, a 5xx and a 403 that asks for a wait are failures, to be retried no sooner
// than the headers say, or are shed if they carry the mark. The other 4xx, 501
// and 505 are Permanent. X-Should-Retry and Stripe-Should-Retry overrule the status.
//
// An error is a failure to be retried, except that an untrusted certificate or a
// server that does not speak TLS is NoRetry. A request that net/http will not
// send, or whose credentials a proxy or an OAuth server refuses, is marked
// [policy.Ignore], since it says nothing about the dependency.
func Classify(resp *http.Response, err error) error {
	if err != nil {
		return classifyError(err)
	}
	status := resp.StatusCode
	if status < http.StatusBadRequest {
		return nil
	}
	err = &ResponseError{status}
	wait, advice := waitAskedBy(resp), retryAdvice(resp.Header)
	if wait > 0 {
		err = policy.RetryAfter(err, wait)
	}
	switch failed := isFailure(status) || status == http.StatusForbidden && wait > 0; {
	case status == http.StatusProxyAuthRequired:
		return policy.Ignore(err)
	case !failed && advice == "true":
		return policy.Conflict(err)
	case !failed:
		return policy.Permanent(&ResponseError{status})
	case mayBeShed(status) && isShed(resp.Header):
		return policy.Shed(err)
	case advice == "false":
		return policy.NoRetry(err)
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		return steps.Unavailable(err)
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

// A verdict is the context of a response's request, when the Transport saw more
// in the response than [Classify] would: the failure of its call, a success with
// a status that is usually a failure, more than one attempt, or a Location outside
// a member's base URL.
type verdict struct {
	context.Context
	resp       *http.Response
	err        error
	attempts   int
	leavesBase bool
}

func verdictOn(resp *http.Response) *verdict {
	if resp != nil && resp.Request != nil {
		if v, ok := resp.Request.Context().(*verdict); ok && v.resp == resp {
			return v
		}
	}
	return nil
}

// Attempts returns how many attempts a [Transport] made to get resp, hedges
// included. It is 1 for a response that came through none. After a redirect it
// counts those of the last request. For a call that got no response, see
// [seawall.Error.Attempts].
func Attempts(resp *http.Response) int {
	if v := verdictOn(resp); v != nil {
		return v.attempts
	}
	return 1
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
	if v := verdictOn(resp); v != nil {
		err = v.err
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
