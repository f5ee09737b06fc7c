package seawallotel

import (
	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/metrics"
)

// totals keeps the counters of one name rising. A name can pass to a new Pipeline
// between two collections, as in a Pool. The new one counts from zero, and the SDK
// would report that fall as a negative change.
type totals struct {
	pipeline *seawall.Pipeline
	streams  map[stream]total
}

type stream struct {
	metric *metrics.Metric
	label  string // Empty if it has none but the name.
}

// A total is the counts of a name's earlier Pipelines, and of its present one.
type total struct{ earlier, present float64 }

// passTo makes p the present Pipeline.
func (t totals) passTo(p *seawall.Pipeline) totals {
	if t.streams == nil {
		t.streams = make(map[stream]total)
	}
	if t.pipeline != p {
		for s, n := range t.streams {
			t.streams[s] = total{earlier: n.earlier + n.present}
		}
	}
	return totals{p, t.streams}
}

// with returns the stream's total, given the present Pipeline's count.
func (t totals) with(s stream, present float64) float64 {
	earlier := t.streams[s].earlier
	if present > 0 {
		t.streams[s] = total{earlier, present}
	}
	return earlier + present
}

// restart is for a stream that is left out of a collection. The SDK forgets it, so
// if it came back with its old count, a reader of deltas would get that twice.
func (t totals) restart(s stream) {
	if n, counted := t.streams[s]; counted {
		t.streams[s] = total{-n.present, n.present}
	}
}
