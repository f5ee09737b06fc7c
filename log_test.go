package seawall_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
)

type logText struct{ strings.Builder }

func (l *logText) lines(containing string) []string {
	return slices.DeleteFunc(slices.Collect(strings.Lines(l.String())), func(line string) bool { return !strings.Contains(line, containing) })
}

func (l *logText) lastAboutTheBreaker() string {
	lines := l.lines("seawall: breaker")
	return lines[len(lines)-1]
}

func logged(t *testing.T, cfg seawall.Config) (*subject, *logText) {
	s, log := newSubject(t, cfg), new(logText)
	cfg.Observer = seawall.LogTo(slog.New(slog.NewTextHandler(log, nil)))
	require.NoError(t, s.Update(cfg))
	return s, log
}

func TestOutageIsLoggedInAFewLinesWithNoErrorText(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := logged(t, seawall.Defaults())
		atRate(100, time.Minute, func() { s.run.Times(1, fake.Return(errors.New("token=hunter2"))) })
		atRate(100, 10*time.Second, func() { s.run.Times(1, fake.Succeed) })

		assert.LessOrEqual(t, len(log.lines("pipeline=billing")), 2+8)
		assert.Len(t, log.lines("breaker opened"), 1)
		assert.Contains(t, log.lastAboutTheBreaker(), "breaker closed")
		assert.NotEmpty(t, log.lines("refused_by.breaker="))
		assert.Empty(t, log.lines("hunter2"))
	})
}

func TestSummaryNamesThePolicyThatDelayedCallsAndTheLongestDelay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := logged(t, seawall.Config{RateLimit: &ratelimit.Config{Rate: 0.5, Burst: 1, MaxWait: time.Minute}})
		s.run.Times(7, fake.Succeed)
		require.NotEmpty(t, log.lines("delayed_by.rate_limit=5 longest_delay=2s"), log.String())
		assert.Empty(t, log.lines("refused_by"))
	})
}

func TestTrafficThatReturnsByDegreesIsLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := logged(t, seawall.Config{Breaker: &breaker.Config{}})
		for range 2 {
			atRate(20, 4*time.Second, func() { s.run.Times(1, fake.Return(fake.ErrDown)) })
			for i := 0; i < 1000 && s.Breaker().State() != breaker.Closed; i++ {
				time.Sleep(50 * time.Millisecond)
				s.run.Times(1, fake.Succeed)
			}
		}
		assert.Len(t, log.lines("breaker opened"), 2)
		assert.Len(t, log.lines("traffic returns over"), 1)
		assert.Contains(t, log.lastAboutTheBreaker(), "all traffic has returned")
	})
}

func flap(s *subject, times int) {
	for range times {
		s.Breaker().OpenFor(time.Hour, "test")
		s.Breaker().Reset()
	}
}

func TestBreakerThatFlapsAndClosesIsLastLoggedClosed(t *testing.T) {
	for _, startsOpen := range []bool{false, true} {
		for flaps := 1; flaps <= 1000; flaps += flaps/2 + 1 {
			synctest.Test(t, func(t *testing.T) {
				s, log := logged(t, fixed())
				if startsOpen {
					s.Breaker().OpenFor(time.Hour, "test")
					time.Sleep(time.Minute)
				}
				flap(s, flaps)
				assert.Contains(t, log.lastAboutTheBreaker(), "breaker closed", "%d flaps", flaps)
				assert.LessOrEqual(t, len(log.lines("")), 12)
			})
		}
	}
}

func TestBreakerThatFlapsAndStaysOpenIsSoonLoggedOpen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := logged(t, fixed())
		flap(s, 100)
		s.Breaker().OpenFor(time.Hour, "for good")
		assert.Contains(t, log.lastAboutTheBreaker(), "flapping", "the line warns that it may be out of date")

		time.Sleep(10 * time.Second)
		require.ErrorIs(t, s.run.Call(fake.Panic), breaker.ErrOpen)
		assert.Contains(t, log.lastAboutTheBreaker(), "breaker opened")
		assert.Contains(t, log.lastAboutTheBreaker(), "for good")
	})
}

func TestLatePanicsDoNotFloodOrHideTheBreaker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, log := logged(t, fixed())
		for range 100 {
			s.Config().Observer(context.Background(), policy.Event{Kind: policy.EventPanic, Name: "billing", Err: fake.ErrDown})
		}
		s.Breaker().OpenFor(time.Hour, "test")
		assert.Len(t, log.lines("breaker opened"), 1)
		assert.NotEmpty(t, log.lines("panicked"))
		assert.Less(t, len(log.lines("")), 12)
	})
}

func TestChangesByHandAreLoggedAndTheirReasonsStayText(t *testing.T) {
	s, log := logged(t, fixed())
	s.Breaker().OpenFor(time.Hour, "test")
	s.Breaker().ForceOpen()
	s.Disable("a\nlevel=ERROR")
	s.Enable()
	assert.Contains(t, log.lastAboutTheBreaker(), "reason=forced")
	assert.Len(t, log.lines("pipeline disabled"), 1)
	assert.Len(t, log.lines("pipeline enabled"), 1)
	assert.Equal(t, log.lines(""), log.lines("pipeline=billing"))
}
