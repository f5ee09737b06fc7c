package waiting

import (
	"math"
	"slices"
)

// outageCalls is how many suspects show an outage, where no item is known to be bad.
const outageCalls = 10

// evidence tells an outage from bad items. A call that has failed is a suspect until
// an attempt that started after it succeeds. Then it is cleared: the dependency
// worked, so the fault was probably the item's.
type evidence struct {
	suspects []uint64 // The numbers of their turns.
	// Since the last success, so many calls hung while others succeeded, and so many
	// failed once more after an outage.
	hung, failedAgain int
	// bad is the average number of calls cleared by a success. It is negative while
	// retries succeed, since the failures were then not the items' fault.
	bad float64
	// expected is how many more failures the bad items explain.
	expected float64
}

// usual is how many suspects the bad items explain, with so many calls at once.
func (e *evidence) usual(window int) float64 { return max(e.bad, 0) * float64(16+window/4) }

// excess is zero or more if the suspects are too many to be bad items.
func (e *evidence) excess(window int) int {
	return len(e.suspects) - e.hung - outageCalls - int(e.usual(window))
}

// succeeded takes in the success of a turn, and reports whether it cleared a suspect.
func (e *evidence) succeeded(turn uint64, window int) bool {
	before := len(e.suspects)
	e.suspects = slices.DeleteFunc(e.suspects, func(suspect uint64) bool { return suspect < turn })
	cleared := before - len(e.suspects)
	memory := max(8, window/2) // Successes overtake each other, and so clear suspects in bursts.
	if e.bad += (float64(cleared+e.hung+e.failedAgain) - e.bad) / float64(memory); e.bad > 0 {
		e.expected = min(e.expected+2*e.bad, e.usual(window))
	} else {
		e.expected = 0
	}
	e.hung, e.failedAgain = 0, 0
	// The average keeps its sign, and must not sink into the slow subnormal numbers.
	e.bad = math.Copysign(max(math.Abs(e.bad), 1e-9), e.bad)
	return cleared > 0
}

// retrySucceeded takes in that a failure was not its item's fault. After an outage
// most retries succeed, which says nothing against the bad items seen before it.
func (e *evidence) retrySucceeded(afterOutage bool) {
	if !afterOutage || e.bad < 0.1 {
		e.bad = e.bad/2 - 0.25
	}
}

// explains reports whether a bad item is the likely cause of a failure. One that was
// quick, and is its call's first, may also be a full server's refusal.
func (e *evidence) explains(mayBeRefusal bool) bool {
	if mayBeRefusal && e.expected >= 1 {
		e.expected--
		return true
	}
	return !mayBeRefusal && e.bad >= 0
}
