package seawallhttp

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// refuse answers for a handler that did not. It says nothing of the cause, which
// is the service's own business. In an overload this is the hot path.
func refuse(w http.ResponseWriter, r *http.Request, err error, encoding []string) {
	header := w.Header()
	for name := range header {
		if describesBody(name) {
			delete(header, name)
		}
	}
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
	w.WriteHeader(status)
	_, _ = io.WriteString(w, refusalTexts[status])
}

var refusalTexts = map[int]string{
	http.StatusTooManyRequests:     "Too Many Requests\n",
	http.StatusInternalServerError: "Internal Server Error\n",
	http.StatusServiceUnavailable:  "Service Unavailable\n",
	http.StatusGatewayTimeout:      "Gateway Timeout\n",
}

// statusFor returns the status for a Pipeline's error, and when to come back, if that is known.
func statusFor(err error) (status int, wait time.Duration) {
	switch result := policy.Judge(context.Background(), err); {
	case result.Outcome == policy.Refused:
		if open, ok := errors.AsType[*breaker.OpenError](err); ok {
			return http.StatusServiceUnavailable, time.Until(open.NextProbe) // Long past, if there is none.
		} else if errors.Is(err, ratelimit.ErrLimited) {
			return http.StatusTooManyRequests, result.RetryAfter
		}
		return http.StatusServiceUnavailable, result.RetryAfter
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusGatewayTimeout, 0
	}
	return http.StatusInternalServerError, 0
}

// describesBody reports whether a header is about the body that the handler meant
// to send. Beside ours, it would have a cache keep the failure, or a client misread it.
func describesBody(name string) bool {
	switch name = strings.ToLower(name); name {
	case "content-type", "content-length", "content-encoding", "content-language", "content-disposition",
		"content-location", "content-range", "content-md5", "content-digest", "repr-digest", "digest",
		"accept-ranges", "transfer-encoding", "trailer", "location",
		"etag", "last-modified", "expires", "age", "surrogate-control",
		"x-accel-expires", "x-accel-redirect", "x-sendfile":
		return true
	}
	return strings.HasSuffix(name, "cache-control") || strings.HasPrefix(name, "trailer:")
}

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
