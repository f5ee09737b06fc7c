package sdks

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net/http"
	"regexp"
	"strings"
	"time"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

const (
	statusOverloaded = 529
	longestError     = 64 << 10
)

var (
	errInStream = errors.New("the stream began with an error")
	errorEvent  = regexp.MustCompile(`^data: *\{ *("type": *"error"|"error": *[{"])`)
	waitInBody  = regexp.MustCompile(`(?:try again in |"retryDelay": *")([0-9][0-9.hms]*[hms])`)
)

// classifyModel also reads what providers say only in the body. It marks an error
// Unsent if the model did not run, so that the POST may be sent again.
func classifyModel(resp *http.Response, err error) error {
	failure := seawallhttp.Classify(resp, err)
	switch {
	case err != nil:
		return failure
	case resp.StatusCode == http.StatusTooManyRequests || resp.StatusCode == statusOverloaded:
		body, _ := peek(resp, func(string) bool { return false }) // The status says enough without it.
		if strings.Contains(body, "insufficient_quota") {
			failure = policy.NoRetry(failure)
		} else if match := waitInBody.FindStringSubmatch(body); match != nil {
			wait, _ := time.ParseDuration(match[1])
			failure = policy.RetryAfter(failure, wait)
		}
		return policy.Unsent(failure)
	case failure == nil && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream"):
		return classifyFirstEvent(resp)
	}
	return failure
}

func classifyFirstEvent(resp *http.Response) error {
	var event string
	_, err := peek(resp, func(line string) bool {
		event = line
		return strings.HasPrefix(line, "data:")
	})
	switch {
	case !errorEvent.MatchString(event):
		return err
	case strings.Contains(event, "overloaded"):
		return policy.Unsent(errInStream)
	}
	return errInStream
}

// peek returns the start of the body, through the last line that is wanted, and
// leaves the body whole.
func peek(resp *http.Response, isLast func(line string) bool) (string, error) {
	var start bytes.Buffer
	lines := bufio.NewScanner(io.TeeReader(io.LimitReader(resp.Body, longestError), &start))
	lines.Buffer(nil, longestError+1)
	for lines.Scan() {
		if isLast(lines.Text()) {
			break
		}
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(&start, resp.Body), resp.Body}
	return start.String(), lines.Err()
}
