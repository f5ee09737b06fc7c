package waiting

import (
	"time"

	"github.com/seawall-go/seawall/policy"
)

const (
	firstSize = 8
	leastSize = 4  // Latency shrinks the window no further. Here it measures the baseline anew.
	memory    = 32 // Of the mean latency, in successes.
)

// A window is how many attempts may run at once. It grows with each success until
// latency has doubled, when a server has a short queue and no idle worker.
type window struct {
	size             float64
	recent, baseline float64 // Mean latencies, now and with no queue.
	samples          float64
	byChance         int // Failures of attempts that had room, and that have excused no other yet.
	slowFor          int // So many more successes grow the window slowly.
}

func (w *window) succeeded(result policy.Result, running, queued int) {
	latency := float64(max(result.Latency, time.Millisecond)) // Less is mostly our own scheduling.
	w.samples = min(w.samples+1, memory)
	w.recent += (latency - w.recent) / w.samples
	if w.recent < w.baseline || w.samples <= memory/2 || w.size <= leastSize {
		w.baseline = w.recent
	}
	target := 2 * w.baseline
	if result.Timeout > 0 {
		target = min(target, (w.baseline+float64(result.Timeout))/2)
	}
	step := max(1-latency/target, -1)
	if w.slowFor > 0 {
		w.slowFor, step = w.slowFor-1, step/4
	}
	w.size = max(w.size+step, min(w.size, leastSize))
	w.size = min(w.size, float64(2*running+queued+firstSize)) // Slots that nobody uses are untested.
}

// failed takes a slot, which finds the capacity of a server that rejects the rest. An attempt
// that had room failed by chance, so it stands for one that had none and failed by chance too.
func (w *window) failed(hadRoom bool) {
	switch {
	case hadRoom:
		w.byChance = min(w.byChance+1, memory)
	case w.byChance > 0:
		w.byChance--
	case w.size >= 2:
		w.size, w.slowFor = w.size-1, max(int(w.size), 2*firstSize)
	}
}

func (w *window) restart() { w.size, w.slowFor = min(w.size, firstSize), 0 }
