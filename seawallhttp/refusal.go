package seawallhttp

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// refuse answers for a handler that did not. It says nothing of the cause, which
// is the service's own business. In an overload this is the hot path.
func refuse(w http.ResponseWriter, r *http.Request, err error, encoding []string) {
	header := w.Header()
	maps.DeleteFunc(header, func(name string, _ []string) bool { return describesBody(name) })
	status, wait := statusFor(err)
	if isGRPC(r) {
		refuseGRPC(w, status, wait)
		return
	}
	if encoding != nil {
		header["Content-Encoding"] = encoding
	}
	values := &[...]string{"text/plain; charset=utf-8", "1", ""} // One allocation for all three.
	header["Content-Type"] = values[:1:1]
	if status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests {
		values[2] = strconv.FormatInt(roundUp(wait, time.Second), 10)
		header[ShedHeader], header["Retry-After"] = values[1:2:2], values[2:]
	}
	body := refusalTexts[status]
	if first(r.Header, "Connect-Protocol-Version") != "" { // Its clients show the headers only of an error in JSON.
		values[0], body = "application/json", []byte("{}")
	}
	w.WriteHeader(status)
	_, _ = w.Write(body)
}

var refusalTexts = [...][]byte{
	http.StatusTooManyRequests:     []byte("Too Many Requests\n"),
	http.StatusInternalServerError: []byte("Internal Server Error\n"),
	http.StatusServiceUnavailable:  []byte("Service Unavailable\n"),
	http.StatusGatewayTimeout:      []byte("Gateway Timeout\n"),
}

// statusFor returns the status for a Pipeline's error, and when to come back, if that is known.
func statusFor(err error) (status int, wait time.Duration) {
	if failure, ok := err.(*seawall.Error); ok && failure.Err == nil { //nolint:errorlint // To unwrap it would allocate.
		err = failure.Reason
	}
	if open, ok := errors.AsType[*breaker.OpenError](err); ok {
		return http.StatusServiceUnavailable, time.Until(open.NextProbe) // Long past, if there is none.
	}
	switch result := policy.Judge(context.Background(), err); {
	case result.Outcome == policy.Refused && errors.Is(err, ratelimit.ErrLimited):
		return http.StatusTooManyRequests, result.RetryAfter
	case result.Outcome == policy.Refused:
		return http.StatusServiceUnavailable, result.RetryAfter
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusGatewayTimeout, 0
	}
	return http.StatusInternalServerError, 0
}

// describesBody reports whether a header is about the body that the handler meant
// to send. Beside ours, it would have a cache keep the failure, or a client misread it.
func describesBody(name string) bool {
	if len(name) < len(bodyHeaders) {
		for _, known := range bodyHeaders[len(name)] {
			if name == known || strings.EqualFold(name, known) {
				return true
			}
		}
	}
	return strings.HasSuffix(name, "-Cache-Control") || strings.HasPrefix(name, http.TrailerPrefix)
}

// bodyHeaders are indexed by length, which rules out most names without reading them.
var bodyHeaders = func() (byLength [len("Content-Disposition") + 1][]string) {
	for _, name := range []string{
		"Content-Type", "Content-Length", "Content-Encoding", "Content-Language", "Content-Disposition",
		"Content-Location", "Content-Range", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest",
		"Accept-Ranges", "Transfer-Encoding", "Trailer", "Location",
		"Cache-Control", "Etag", "Last-Modified", "Expires", "Age", "Surrogate-Control",
		"X-Accel-Expires", "X-Accel-Redirect", "X-Sendfile",
	} {
		byLength[len(name)] = append(byLength[len(name)], name)
	}
	return byLength
}()

// A grpc.Server can be an http.Handler. Its clients read no status but their own,
// and no mark but in a trailer.

const grpcPushbackHeader = "Grpc-Retry-Pushback-Ms"

func isGRPC(r *http.Request) bool {
	if r.ProtoMajor < 2 {
		return false
	}
	subtype, ok := strings.CutPrefix(first(r.Header, "Content-Type"), "application/grpc")
	return ok && (subtype == "" || subtype[0] == '+' || subtype[0] == ';')
}

// refuseGRPC sends headers and no body, which gRPC reads as trailers.
func refuseGRPC(w http.ResponseWriter, status int, wait time.Duration) {
	const deadlineExceeded, resourceExhausted, internal, unavailable = "4", "8", "13", "14"
	header, code, pushback := w.Header(), internal, "-1"
	switch status {
	case http.StatusGatewayTimeout:
		code = deadlineExceeded
	case http.StatusTooManyRequests:
		code, pushback = resourceExhausted, formatTimeout(wait)
	case http.StatusServiceUnavailable:
		code = unavailable
	}
	if code == resourceExhausted || code == unavailable {
		header.Set(ShedHeader, "1")
		header.Set(grpcPushbackHeader, pushback)
	}
	header.Set("Content-Type", "application/grpc")
	header.Set("Grpc-Status", code)
	header.Set("Grpc-Message", http.StatusText(status))
	w.WriteHeader(http.StatusOK)
}

// markGRPCTrailer adds the shed mark to a gRPC response that failed, unless its code is an answer.
func markGRPCTrailer(header http.Header) {
	switch first(header, "Grpc-Status") {
	case "2", "4", "8", "13", "14": // Unknown, DeadlineExceeded, ResourceExhausted, Internal and Unavailable.
		header.Set(http.TrailerPrefix+ShedHeader, "1")
	}
}
