package waiting

import (
	"slices"

	"github.com/seawall-go/seawall/internal/clock"
)

const (
	// outageCalls is how many suspects show an outage, where no item is known to be bad.
	outageCalls = 10
	// fewCalls are enough in light traffic. A pause then holds up little, and calls would
	// use up their attempts long before there were ten.
	fewCalls = 3
	// doubtLasts is how many retries must fail, among successes, to outweigh one that succeeded.
	doubtLasts = 32
	// With fewer failures than this for each success, no item is known to be bad.
	rarelyBad = 0.1
)

// evidence tells an outage from bad items. A call that has failed is a suspect until
// an attempt that started after it succeeds. Then it is cleared: the dependency
// worked, so the fault was probably the item's. But a bad item never succeeds, so a
// retry that does shows a dependency that fails good items, and puts all that in doubt.
type evidence struct {
	suspects []clock.Instant // For each, the earliest start of an attempt that can clear it.
	// Since the last success, so many calls failed slowly while others succeeded, so many
	// failed once more after an outage, and so many retries failed in all.
	overtaken, failedAgain, failedRetries int
	// bad is the average number of calls cleared by a success. steady leaves out those
	// cleared in a pause, which an outage may have failed.
	bad, steady float64
	// expected is how many more quick failures the bad items explain.
	expected float64
	doubt    int // Counts down from doubtLasts.
	// isLight says that a call found the queue idle, and none since has found it busy, or succeeded.
	isLight bool
}

func (e *evidence) inDoubt() bool { return e.doubt > 0 }

// usual is how many suspects are normal, with so many calls at once.
func (e *evidence) usual(window int) float64 { return e.bad * float64(16+window/4) }

// excess is zero or more if the suspects are too many to be bad items.
func (e *evidence) excess(window int) int {
	enough := outageCalls
	if e.isLight {
		enough = fewCalls
	}
	return len(e.suspects) - e.overtaken - enough - int(e.usual(window))
}

// isSurge reports whether a dependency that fails good items has begun to fail more of them.
func (e *evidence) isSurge(window int) bool {
	return e.inDoubt() && len(e.suspects) > fewCalls+int(e.usual(window))
}

// succeeded takes in the success of an attempt, and reports whether it cleared a suspect.
func (e *evidence) succeeded(start clock.Instant, window int, inPause bool) bool {
	before := len(e.suspects)
	e.suspects = slices.DeleteFunc(e.suspects, func(suspect clock.Instant) bool { return suspect <= start })
	cleared := before - len(e.suspects)
	memory := float64(max(8, window/2)) // Successes overtake each other, and so clear suspects in bursts.
	// The averages must not sink into the slow subnormal numbers.
	failures := float64(cleared+e.overtaken+e.failedAgain) + 1e-9
	e.bad += (failures - e.bad) / memory
	if !inPause {
		e.steady += (failures - e.steady) / memory
	}
	// Twice the average, for each of an item's three attempts.
	e.expected = min(e.expected+6*e.bad, 3*e.usual(window))
	if e.inDoubt() {
		// An outage fails many retries between two successes, and must not end the doubt.
		e.bad, e.expected, e.doubt = e.steady, 0, e.doubt-min(e.failedRetries, 4)
	}
	e.overtaken, e.failedAgain, e.failedRetries, e.isLight = 0, 0, 0, false
	return cleared > 0
}

// retrySucceeded takes in that a failure was not its item's fault. After an outage
// most retries succeed, which says nothing against the bad items seen before it.
func (e *evidence) retrySucceeded(afterOutage bool) {
	if !afterOutage || e.bad < rarelyBad {
		e.bad, e.expected, e.doubt = e.steady, 0, doubtLasts
	}
}

// explains reports whether a bad item is the likely cause of a failure. A quick one
// may also be a full server's refusal, so only the usual number of those pass.
func (e *evidence) explains(wasQuick, wasRetry bool) bool {
	if !wasQuick {
		return wasRetry || !e.inDoubt()
	}
	if e.expected < 1 {
		return false
	}
	e.expected--
	return true
}
