package seawallhttp

import (
	"context"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/top/rpc"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

// refuse answers for a handler that did not. It says nothing of the cause, which
// is the service's own business. In an overload this is the hot path.
func refuse(w http.ResponseWriter, r *http.Request, err error, encoding []string) {
	header := w.Header()
	maps.DeleteFunc(header, describesBody)
	status, code, wait := statusFor(err)
	shed := status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests
	values := &[...]string{"text/plain; charset=utf-8", "1", rpc.RoundUp(wait, time.Second)} // One allocation for all three.
	header["Content-Type"] = values[:1:1]
	if shed {
		header[ShedHeader], header["Retry-After"] = values[1:2:2], values[2:]
	}
	if isGRPC(r) { // It reads headers with no body as trailers.
		header.Set("Content-Type", "application/grpc")
		header.Set("Grpc-Status", strconv.Itoa(int(code)))
		header.Set("Grpc-Message", http.StatusText(status))
		if shed {
			header.Set(rpc.PushbackKey, rpc.Pushback(policy.Judge(context.Background(), err).RetryAfter))
		}
		w.WriteHeader(http.StatusOK)
		return
	}
	if encoding != nil {
		header["Content-Encoding"] = encoding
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

// statusFor returns the status and the gRPC code for a Pipeline's error, and when to come back, if that is known.
func statusFor(err error) (status int, _ rpc.Code, wait time.Duration) {
	if failure, ok := err.(*seawall.Error); ok && failure.Err == nil { //nolint:errorlint // To unwrap it would allocate.
		err = failure.Reason
	}
	if open, ok := errors.AsType[*breaker.OpenError](err); ok {
		return http.StatusServiceUnavailable, rpc.Unavailable, time.Until(open.NextProbe) // Long past, if there is none.
	}
	switch result := policy.Judge(context.Background(), err); {
	case result.Outcome == policy.Refused && errors.Is(err, ratelimit.ErrLimited):
		return http.StatusTooManyRequests, rpc.ResourceExhausted, result.RetryAfter
	case result.Outcome == policy.Refused:
		return http.StatusServiceUnavailable, rpc.Unavailable, result.RetryAfter
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return http.StatusGatewayTimeout, rpc.DeadlineExceeded, 0
	}
	return http.StatusInternalServerError, rpc.Internal, 0
}

// describesBody reports whether a header is about the body that the handler meant
// to send. Beside ours, it would have a cache keep the failure, or a client misread it.
func describesBody(name string, _ []string) bool {
	return slices.Contains(bodyHeaders, http.CanonicalHeaderKey(name)) ||
		strings.HasSuffix(name, "-Cache-Control") || strings.HasPrefix(name, http.TrailerPrefix)
}

var bodyHeaders = []string{
	"Content-Type", "Content-Length", "Content-Encoding", "Content-Language", "Content-Disposition",
	"Content-Location", "Content-Range", "Content-Md5", "Content-Digest", "Repr-Digest", "Digest",
	"Accept-Ranges", "Transfer-Encoding", "Trailer", "Location",
	"Cache-Control", "Etag", "Last-Modified", "Expires", "Age", "Surrogate-Control",
	"X-Accel-Expires", "X-Accel-Redirect", "X-Sendfile",
}

// A grpc.Server can be an http.Handler. Its clients read no status but their own,
// and no mark but in a trailer.
func isGRPC(r *http.Request) bool {
	subtype, ok := strings.CutPrefix(first(r.Header, "Content-Type"), "application/grpc")
	return ok && r.ProtoMajor >= 2 && (subtype == "" || subtype[0] == '+' || subtype[0] == ';')
}

// markGRPCTrailer adds the shed mark to a gRPC response that failed, unless its code is an answer.
func markGRPCTrailer(header http.Header) {
	switch first(header, "Grpc-Status") {
	case "2", "4", "8", "13", "14": // Unknown, DeadlineExceeded, ResourceExhausted, Internal and Unavailable.
		header.Set(http.TrailerPrefix+ShedHeader, "1")
	}
}
