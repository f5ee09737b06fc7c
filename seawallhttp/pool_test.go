package seawallhttp_test

import (
	"net/http"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/seawallhttp"
)

func poolOf(t *testing.T, cfg seawallhttp.PoolConfig) *seawallhttp.Pool {
	pool, err := seawallhttp.NewPool("web", patient(t, opensAfter(1)).Config(), cfg)
	require.NoError(t, err)
	return pool
}

func TestOneBadHostDoesNotStopTheOthers(t *testing.T) {
	bad, good := http1.serve(t, answering(500)), http1.serve(t, answering(200))
	transport := good.through(nil)
	transport.Route = poolOf(t, seawallhttp.PoolConfig{}).For
	fetch(t, transport, get(t, bad.url))
	_, err := transport.RoundTrip(get(t, bad.url))
	require.ErrorIs(t, err, breaker.ErrOpen)
	assert.Equal(t, 200, statusOf(t, transport, get(t, good.url)))
}

func TestRouteFallsBackToTheTransportsPipeline(t *testing.T) {
	s, p := http1.serve(t, answering(200)), patient(t)
	transport := s.through(p)
	transport.Route = func(*http.Request) *seawall.Pipeline { return nil }
	fetch(t, transport, get(t, s.url))
	assert.Equal(t, 1, allAttempts(p))
}

func TestPoolIsBoundedAndKeepsItsBusyHosts(t *testing.T) {
	registry := seawall.NewRegistry()
	pool := poolOf(t, seawallhttp.PoolConfig{MaxPipelines: 10, Registry: registry})
	busy := pool.For(get(t, "http://Busy.test:81/a?b"))
	assert.Equal(t, "web/busy.test:81", busy.Name())
	for i := range 1000 {
		pool.For(get(t, "http://"+strconv.Itoa(i)+".test"))
		require.Same(t, busy, pool.For(get(t, "http://busy.test:81")))
	}
	assert.Len(t, registry.All(), 10)
}

func TestPoolTakesAnyKey(t *testing.T) {
	pool := poolOf(t, seawallhttp.PoolConfig{Key: func(r *http.Request) string { return r.URL.Path }})
	for _, path := range []string{"", "/%ff%fe", "/" + strings.Repeat("é", 1000)} {
		assert.NotNil(t, pool.For(get(t, "http://a.test"+path)))
	}
}

func TestPoolUpdateReachesEveryPipelineOrNone(t *testing.T) {
	pool := poolOf(t, seawallhttp.PoolConfig{})
	old := pool.For(get(t, "http://old.test"))
	require.NoError(t, pool.Update(patient(t, opensAfter(7)).Config()))
	require.ErrorContains(t, pool.Update(seawall.Config{Breaker: &breaker.Config{Probes: -1}}), "Breaker.Probes")
	for _, p := range []*seawall.Pipeline{old, pool.For(get(t, "http://new.test"))} {
		assert.Equal(t, 7, p.Config().Breaker.ConsecutiveFailures)
	}
}

func TestNewPoolNamesEachBadSetting(t *testing.T) {
	_, err := seawallhttp.NewPool(strings.Repeat("n", 201), seawall.Config{Breaker: &breaker.Config{Probes: -1}}, seawallhttp.PoolConfig{MaxPipelines: -1})
	for _, cause := range []string{"name has 201 bytes", "Breaker.Probes", "MaxPipelines"} {
		assert.ErrorContains(t, err, cause)
	}
}
