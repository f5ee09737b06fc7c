package waiting

import (
	"math"
	"time"

	"github.com/seawall-go/seawall/policy"
)

// latencies are those of one round's successes, in nanoseconds. They have two
// means, because each misleads alone: a few very slow answers move the arithmetic
// one, and a tiny queue before very quick answers moves the geometric one.
type latencies struct {
	plain, logs mean
	timeout     time.Duration
}

func (l *latencies) add(result policy.Result) {
	latency := float64(max(result.Latency, time.Millisecond)) // Less is mostly our own scheduling.
	l.plain.add(latency)
	l.logs.add(math.Log(latency))
	l.timeout = result.Timeout
}

// means returns both, each plus so many standard errors.
func (l *latencies) means(errors float64) [2]float64 {
	return [2]float64{max(l.plain.plus(errors), 1), math.Exp(l.logs.plus(errors))}
}

type mean struct{ count, sum, squares float64 }

func (m *mean) add(x float64) { m.count, m.sum, m.squares = m.count+1, m.sum+x, m.squares+x*x }

func (m *mean) plus(errors float64) float64 {
	mean := m.sum / m.count
	return mean + errors*math.Sqrt(max(m.squares/m.count-mean*mean, 0)/(m.count-1))
}

// A baseline holds the two means of a dependency that has no queue.
type baseline [2]float64

func (b *baseline) isSet() bool { return b[0] > 0 }

// room learns from a round, and returns the target latency divided by the round's.
// Doubt counts in favour of growth.
func (b *baseline) room(l *latencies, measureAnew bool) (room float64) {
	if l.plain.count < minRound/2 {
		return 1
	}
	if measureAnew || !b.isSet() {
		*b = l.means(1)
	}
	// Among thousands of rounds some are quick by chance, so only a clear fall counts, and by degrees.
	atLeast, atMost := l.means(-1), l.means(3)
	for i := range b {
		b[i] = min(b[i], max(atMost[i], 0.9*b[i]))
		target := 2 * b[i]
		if timeout := float64(l.timeout); timeout > b[i] {
			target = min(target, (b[i]+timeout)/2)
		}
		room = max(room, target/atLeast[i])
	}
	return room
}
