package breaker

import (
	"sync/atomic"
	"time"
)

// No call that ran for less than this shows that a dependency has hung.
const shortestHang = 10 * time.Millisecond

// usualLatency tells a hung dependency from a caller who came with too little
// time. Racing updates may lose a sample, which an average can spare.
type usualLatency struct{ mean, deviation atomic.Int64 }

func (u *usualLatency) learn(latency time.Duration) {
	if latency == 0 {
		return
	}
	mean := time.Duration(u.mean.Load())
	switch {
	case mean == 0:
		u.mean.Store(int64(latency))
	case max(mean, latency) < shortestHang/4:
		// Too quick to move the verdict, and so frequent that a write would contend.
	default:
		deviation := time.Duration(u.deviation.Load())
		u.mean.Store(int64(mean + (latency-mean)/8))
		u.deviation.Store(int64(deviation + ((latency-mean).Abs()-deviation)/8))
	}
}

func (u *usualLatency) isWellPast(latency time.Duration) bool {
	mean, deviation := time.Duration(u.mean.Load()), time.Duration(u.deviation.Load())
	return latency >= max(shortestHang, mean+mean/2+2*deviation)
}
