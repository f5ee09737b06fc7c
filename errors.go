package seawall

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/policy"
)

// ErrDisabled is the refusal of a Pipeline after [Pipeline.Disable]. It is marked shed.
var ErrDisabled = policy.Shed(errors.New("disabled"))

var errNilPipeline = check.Misuse("the Pipeline is nil or was not made by seawall.New; check the error of New, or the result of Registry.Get")

// An Error is a failed call. Under [errors.Is] and [errors.As] it matches both
// Reason and Err.
type Error struct {
	// Pipeline is the Pipeline's name.
	Pipeline string
	// Attempts is how many times the function ran.
	Attempts int
	// MaybeSent reports whether any attempt may have reached the dependency.
	MaybeSent bool
	// AtMostOnce reports whether the call had the [AtMostOnce] option, or was a
	// write that an adapter knows must not fail over.
	AtMostOnce bool
	// Reason is what stopped the call: a policy's error, or the context's. It is
	// nil when Err itself did.
	Reason error
	// Err is the function's last real error, or nil if it never ran.
	Err error
	// Waited is how long each policy held the call up, apart from the waits between
	// attempts. It is nil if none did.
	Waited map[policy.Refusal]time.Duration

	pipelineHandle
}

var waitedFor = [...]string{
	policy.ByKillSwitch: "the kill switch", policy.ByBudget: "the retry budget", policy.ByBreaker: "the breaker", policy.ByGate: "a gate",
	policy.ByRateLimit: "the rate limit", policy.ByBulkhead: "the bulkhead", policy.ByPace: "its turn",
}

func (e *Error) Error() string {
	var text strings.Builder
	text.WriteString("seawall " + strconv.Quote(e.Pipeline))
	if e.Reason != nil {
		text.WriteString(": " + e.Reason.Error())
	}
	if e.Err != nil {
		text.WriteString(": attempt " + strconv.Itoa(e.Attempts) + ": " + e.Err.Error())
	}
	if e.Is(ErrMaybeSent) && !errors.Is(e.Err, ErrMaybeSent) {
		text.WriteString(" (it may have taken effect)")
	}
	for _, by := range slices.Sorted(maps.Keys(e.Waited)) {
		text.WriteString(" (waited " + e.Waited[by].Round(time.Millisecond).String() + " for " + waitedFor[by] + ")")
	}
	return text.String()
}

// Unwrap returns Reason and Err, where they are set.
func (e *Error) Unwrap() []error {
	switch {
	case e.Reason == nil:
		return []error{e.Err}
	case e.Err == nil:
		return []error{e.Reason}
	}
	return []error{e.Reason, e.Err}
}

// Timeout reports whether a deadline passed, for callers that ask as of a net.Error.
func (e *Error) Timeout() bool {
	if errors.Is(e.Reason, context.DeadlineExceeded) || errors.Is(e.Err, context.DeadlineExceeded) {
		return true
	}
	inner, ok := errors.AsType[timeoutError](e.Err)
	return ok && inner.Timeout()
}

type timeoutError interface {
	error
	Timeout() bool
}
