package seawall

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/policy"
)

const summaryEvery = 10 * time.Second

// LogTo returns an observer that logs changes of state to logger, or to
// [slog.Default] if that is nil. One observer can serve many Pipelines.
//
// It does not flood in an outage. Retries, refusals, failures, fallbacks and
// failed probes are counted, and logged in one line at most every 10 s for each
// Pipeline. The text of your functions' errors is never logged, since it may
// hold a secret.
func LogTo(logger *slog.Logger) policy.Observer {
	return (&eventLog{logger: logger, tallies: make(map[string]*tally)}).observe
}

type eventLog struct {
	logger  *slog.Logger
	mu      sync.Mutex
	tallies map[string]*tally
}

type tally struct {
	counts  [policy.EventUpdated + 1]int
	dueAt   clock.Instant
	isOpen  bool
	changes int // Lines about the breaker since dueAt last passed.
}

// A breaker that flaps gets this many lines between summaries.
const maxChanges = 6

func (l *eventLog) observe(ctx context.Context, e policy.Event) {
	switch e.Kind {
	case policy.EventDisabled:
		l.log(ctx, slog.LevelWarn, "seawall: pipeline disabled", e, slog.String("reason", e.Reason))
	case policy.EventEnabled:
		l.log(ctx, slog.LevelInfo, "seawall: pipeline enabled", e)
	case policy.EventUpdated:
		l.log(ctx, slog.LevelDebug, "seawall: settings updated", e)
	default:
		isNews, summary := l.count(e)
		if isNews {
			l.logNews(ctx, e)
		}
		if len(summary) > 0 {
			l.log(ctx, slog.LevelInfo, "seawall: events since the last summary", e, summary...)
		}
	}
}

func (l *eventLog) logNews(ctx context.Context, e policy.Event) {
	switch e.Kind {
	case policy.EventOpened:
		l.log(ctx, slog.LevelWarn, "seawall: breaker opened", e, slog.String("reason", e.Reason), slog.Duration("for", e.Delay))
	case policy.EventClosed:
		l.log(ctx, slog.LevelInfo, "seawall: breaker closed", e, slog.String("reason", e.Reason))
	default:
		l.log(ctx, slog.LevelError, "seawall: a hedged attempt panicked after its call returned", e, slog.String("panic", e.Err.Error()))
	}
}

// count reports whether e deserves a line of its own, and returns a summary if one is due.
func (l *eventLog) count(e policy.Event) (isNews bool, summary []slog.Attr) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t := l.tallies[e.Name]
	if t == nil {
		if len(l.tallies) >= maxPipelines {
			clear(l.tallies)
		}
		t = new(tally)
		l.tallies[e.Name] = t
	}
	now := clock.Now()
	isDue := now >= t.dueAt
	if isDue {
		t.dueAt, t.changes = now.Add(summaryEvery), 0
	}

	switch e.Kind {
	case policy.EventOpened, policy.EventClosed:
		opened := e.Kind == policy.EventOpened
		isNews, t.isOpen = opened != t.isOpen || opened && e.Delay == 0, opened
	case policy.EventPanic:
		isNews = true
	}
	if isNews = isNews && t.changes < maxChanges; isNews {
		t.changes++
	} else {
		t.counts[e.Kind]++
	}

	// The end of an outage may be the last event for a long time.
	if isDue || isNews && e.Kind == policy.EventClosed {
		for kind, n := range t.counts {
			if n > 0 {
				summary = append(summary, slog.Int(policy.EventKind(kind).String(), n))
			}
		}
		clear(t.counts[:])
	}
	return isNews, summary
}

func (l *eventLog) log(ctx context.Context, level slog.Level, message string, e policy.Event, attrs ...slog.Attr) {
	logger := l.logger
	if logger == nil {
		logger = slog.Default()
	}
	logger.LogAttrs(ctx, level, message, append([]slog.Attr{slog.String("pipeline", e.Name)}, attrs...)...)
}
