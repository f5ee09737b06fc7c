package seawall

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/replica"
)

const summaryEvery = 10 * time.Second

// LogTo returns an observer that logs changes of state to logger, or to
// [slog.Default] if that is nil. One observer can serve many Pipelines.
//
// It does not flood in an outage. Retries, refusals, waits, failures, fallbacks and
// failed probes are counted, and logged in one line at most every 10 s for each
// Pipeline, which names the policies that refused and delayed calls. The text of
// your functions' errors is never logged, since it may hold a secret.
func LogTo(logger *slog.Logger) policy.Observer {
	tallies, _ := simplelru.NewLRU[string, *tally](maxPipelines, nil) // It fails only for a size below 1.
	return (&eventLog{logger: logger, tallies: tallies}).observe
}

type eventLog struct {
	logger  *slog.Logger
	mu      sync.Mutex
	tallies *simplelru.LRU[string, *tally]
}

type tally struct {
	counts           [policy.EventWait + 1]int
	refusals, delays [policy.ByPace + 1]int
	longestDelay     time.Duration
	dueAt            clock.Instant
	// Lines of each sort since dueAt last passed.
	openings, limits, panics, members     int
	loggedOpen, loggedReturn, loggedLimit bool
	// unlogged is the opening that began an outage for which no line was left.
	unlogged *policy.Event
}

// A policy that flaps, or a function that panics, gets this many lines between summaries.
const maxRepeats = 3

// The members of a replica.Set get this many between them.
const maxMemberLines = 20

func (l *eventLog) observe(ctx context.Context, e policy.Event) {
	switch e.Kind {
	case policy.EventDisabled:
		l.log(ctx, slog.LevelWarn, "seawall: pipeline disabled", e, slog.String("reason", e.Reason))
	case policy.EventEnabled:
		l.log(ctx, slog.LevelInfo, "seawall: pipeline enabled", e)
	case policy.EventUpdated:
		l.log(ctx, slog.LevelDebug, "seawall: settings updated", e)
	default:
		for _, line := range l.count(e) {
			l.log(ctx, line.level, line.message, e, line.attrs...)
		}
	}
}

type logLine struct {
	level   slog.Level
	message string
	attrs   []slog.Attr
}

// count returns the lines that e brings, which in an outage is mostly none.
func (l *eventLog) count(e policy.Event) (lines []logLine) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, found := l.tallies.Get(e.Name)
	if !found {
		t = new(tally)
		l.tallies.Add(e.Name, t)
	}
	now := clock.Now()
	isDue := now >= t.dueAt
	if isDue {
		t.dueAt, t.openings, t.limits, t.panics, t.members = now.Add(summaryEvery), 0, 0, 0, 0
		if t.unlogged != nil {
			lines = t.news(*t.unlogged)
		}
	}
	news := t.news(e)
	if news == nil {
		t.add(e)
	}
	lines = append(lines, news...)
	// The end of an outage may be the last event for a long time.
	if isDue || news != nil && e.Kind == policy.EventClosed {
		lines = append(lines, t.summary()...)
	}
	return lines
}

func (t *tally) add(e policy.Event) {
	t.counts[e.Kind]++
	switch e.Kind {
	case policy.EventRefusal:
		t.refusals[e.Refusal]++
	case policy.EventWait:
		t.delays[e.Refusal]++
		t.longestDelay = max(t.longestDelay, e.Delay)
	}
}

// news returns e's own line, if it deserves one. Only openings are held back: an
// open breaker makes more events, which bring the line later, but a closed one may not.
func (t *tally) news(e policy.Event) []logLine {
	switch e.Kind {
	case policy.EventOpened:
		if isForced := e.Delay == 0; t.loggedOpen && !isForced {
			return nil
		}
		if t.openings >= maxRepeats && !t.loggedOpen {
			t.unlogged = new(e)
			return nil
		}
		t.openings++
		t.loggedOpen, t.unlogged = true, nil
		return []logLine{{slog.LevelWarn, "seawall: breaker opened", []slog.Attr{slog.String("reason", e.Reason), slog.Duration("for", e.Delay.Round(time.Millisecond))}}}
	case policy.EventHalfOpened:
		if e.Reason != "" && t.loggedOpen { // A mere probe has no reason.
			t.loggedOpen, t.loggedReturn = false, true
			return []logLine{{slog.LevelInfo, "seawall: breaker half-open", []slog.Attr{slog.String("reason", e.Reason)}}}
		}
	case policy.EventClosed:
		if t.unlogged = nil; !t.loggedOpen && !t.loggedReturn {
			return nil
		}
		t.loggedOpen, t.loggedReturn = false, false
		level, message := slog.LevelInfo, "seawall: breaker closed"
		if t.openings >= maxRepeats {
			level, message = slog.LevelWarn, message+", but is flapping; the next summary counts its changes"
		}
		return []logLine{{level, message, []slog.Attr{slog.String("reason", e.Reason)}}}
	case policy.EventWatching, policy.EventShedding:
		if t.limits++; t.limits <= maxRepeats {
			t.loggedLimit = true
			return limitLine(e)
		}
	case policy.EventUnlimited:
		if t.loggedLimit {
			t.loggedLimit = false
			return limitLine(e)
		}
	case policy.EventMember:
		level := slog.LevelWarn
		if e.Reason == replica.Healthy.String() || e.Reason == replica.Returning.String() {
			level = slog.LevelInfo
		}
		if t.members++; t.members <= maxMemberLines {
			return []logLine{{level, "seawall: member changed state", []slog.Attr{slog.String("member", e.Member), slog.String("state", e.Reason)}}}
		}
	case policy.EventPanic:
		if t.panics++; t.panics <= maxRepeats {
			return []logLine{{slog.LevelError, "seawall: a hedged attempt panicked after its call returned", []slog.Attr{slog.Any("panic", e.Err)}}}
		}
	}
	return nil
}

var limitMeanings = map[policy.EventKind]string{
	policy.EventUnlimited: "no limit", policy.EventWatching: "calls over the limit wait", policy.EventShedding: "calls over the limit are refused",
}

func limitLine(e policy.Event) []logLine {
	level := slog.LevelInfo
	if e.Kind == policy.EventShedding {
		level = slog.LevelWarn
	}
	return []logLine{{level, "seawall: bulkhead is " + e.Kind.String(), []slog.Attr{
		slog.String("reason", e.Reason), slog.Duration("baseline", e.Baseline.Round(time.Microsecond)), slog.Duration("target", e.Target.Round(time.Microsecond)),
		slog.String("meaning", limitMeanings[e.Kind]),
	}}}
}

func (t *tally) summary() []logLine {
	attrs := drain[policy.EventKind](t.counts[:])
	if attrs == nil {
		return nil
	}
	// A handler leaves out a group that is empty.
	attrs = append(attrs, slog.GroupAttrs("refused_by", drain[policy.Refusal](t.refusals[:])...), slog.GroupAttrs("delayed_by", drain[policy.Refusal](t.delays[:])...))
	if t.longestDelay > 0 {
		attrs, t.longestDelay = append(attrs, slog.Duration("longest_delay", t.longestDelay.Round(time.Millisecond))), 0
	}
	return []logLine{{slog.LevelInfo, "seawall: events since the last summary", attrs}}
}

// drain names the counts that are not zero, and clears them.
func drain[K interface {
	~uint8
	String() string
}](counts []int) (attrs []slog.Attr) {
	for i, n := range counts {
		if n > 0 {
			attrs = append(attrs, slog.Int(K(i).String(), n))
		}
	}
	clear(counts)
	return attrs
}

func (l *eventLog) log(ctx context.Context, level slog.Level, message string, e policy.Event, attrs ...slog.Attr) {
	logger := l.logger
	if logger == nil {
		logger = slog.Default()
	}
	logger.LogAttrs(ctx, level, message, append([]slog.Attr{slog.String("pipeline", e.Name)}, attrs...)...)
}
