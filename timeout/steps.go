package timeout

import (
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/base/deadline"
	"github.com/seawall-go/seawall/internal/steps"
	"github.com/seawall-go/seawall/policy"
)

type handle = steps.Handle[steps.Timeout]

// asSteps implements [steps.Timeout].
type asSteps struct{ *Timeout }

func (t asSteps) Deadline(end deadline.Deadline, now clock.Instant) deadline.Deadline {
	cfg, learner := t.config.Load(), t.learner.Load()
	if limit := learner.within(cfg); cfg.Adaptive && !learner.probeIsDue() && limit < cfg.Attempt {
		return end.Within(now, limit, deadline.Adaptive)
	}
	return end.Within(now, cfg.Attempt, deadline.Attempt)
}

func (t asSteps) Record(result policy.Result) {
	if cfg := t.config.Load(); cfg.Adaptive {
		t.learner.Load().record(result, cfg)
	}
}
