package waiting

import (
	"cmp"
	"container/list"
	"math"
)

// next gives the turns that are likely to succeed to retries, and the others to first
// attempts, which have more to spare. Among bad items those get only one turn in
// three, or the retries would pile up.
func (q *Queue) next() *list.Element {
	first, second, later := q.lists[0].Front(), q.lists[1].Front(), q.lists[2].Front()
	for _, retry := range [...]*list.Element{later, second} {
		if retry != nil && retry.Value.(*Turn).wasThrottled { // It has waited for a quota that others would use up.
			return retry
		}
	}
	e, r := &q.evidence, &q.window.round
	isCalm := e.excess(q.window.lastLength) < 0
	// A dependency that has just come back may not stay long, so last attempts do not wait for the window to grow.
	if e.inDoubt() && isCalm && !q.lastFailed && r.failures == 0 && q.workedSince(later) {
		return later
	}
	mayFail := (q.lastFailed || q.lastGrew || r.grows) && (e.inDoubt() || q.turns%3 == 0)
	if first == nil || isCalm && !mayFail {
		for _, retry := range [...]*list.Element{second, later} {
			if q.workedSince(retry) {
				return retry
			}
		}
	}
	return cmp.Or(first, second, later)
}

// workedSince reports whether there is a retry, and an attempt has succeeded since its call failed.
func (q *Queue) workedSince(retry *list.Element) bool {
	return retry != nil && retry.Value.(*Turn).failedAt <= q.workedAt
}

// nextProbe chooses among the calls with the most attempts to spare. Bad items come
// in runs, so it takes the newest, and then spreads its choices evenly over the rest.
func (q *Queue) nextProbe() *list.Element {
	for i := range 2 {
		if l := &q.lists[i]; l.Len() > 0 {
			probe := l.Back()
			for range int(float64(q.pause.probes*l.Len())*math.Phi) % l.Len() {
				probe = probe.Prev()
			}
			return probe
		}
	}
	return q.lists[2].Front()
}
