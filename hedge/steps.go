package hedge

import (
	"time"

	"github.com/seawall-go/seawall/internal/steps"
)

type handle = steps.Handle[steps.Hedger]

// asSteps implements [steps.Hedger].
type asSteps struct{ *Hedger }

func (h asSteps) Next() (delay time.Duration, hedges int) {
	cfg := h.config.Load()
	if cfg.Delay > 0 {
		return cfg.Delay, cfg.MaxHedges
	}
	if delay = h.measuredDelay(); delay > 0 {
		// A call that takes just that long is not slow, and in virtual time many do.
		return delay + 1, cfg.MaxHedges
	}
	return 0, 0
}

func (h asSteps) Allow() bool { return h.config.Load().Delay > 0 || h.allowance.Spend() }

func (h asSteps) Record(latency time.Duration) {
	h.latencies.Record(latency)
	h.allowance.Earn()
}
