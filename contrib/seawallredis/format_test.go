package seawallredis_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/contrib/seawallredis"
)

// A store is what Redis holds. Releases share a Redis during a deploy, and a kill
// switch stays for good, so testdata/v1.json must never change.
type store struct {
	Now     int64
	Hashes  map[string]map[string]string
	Rosters map[string]map[string]float64
}

func withStoredSample(t *testing.T, test func(*testing.T, site, store)) {
	text, err := os.ReadFile("testdata/v1.json")
	require.NoError(t, err)
	var sample store
	require.NoError(t, json.Unmarshal(text, &sample))
	bubbleStart := time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	inVirtualTime(t, time.UnixMilli(sample.Now).Sub(bubbleStart), func(t *testing.T, s site) { test(t, s, sample) })
}

// joinAsInSample starts an instance of the service that wrote the sample.
func (s site) joinAsInSample() *instance {
	const name = "db:5432 {main}"
	in, config := &instance{registry: seawall.NewRegistry()}, withRate(100, 50)
	config.Breaker = openForAMinute.Breaker
	require.NoError(s.t, in.registry.Apply(map[string]seawall.Config{name: config}))
	in.Pipeline, _ = in.registry.Get(name)
	return in.join(s.t, s.admin(), seawallredis.Config{Prefix: "shop"})
}

func TestStoredStateKeepsItsMeaning(t *testing.T) {
	withStoredSample(t, func(t *testing.T, s site, sample store) {
		admin := s.admin()
		for key, fields := range sample.Hashes {
			require.NoError(t, admin.HSet(t.Context(), key, fields).Err())
		}
		for key, members := range sample.Rosters {
			for id, lapses := range members {
				require.NoError(t, admin.ZAdd(t.Context(), key, redis.Z{Member: id, Score: lapses}).Err())
			}
		}
		in := s.joinAsInSample()
		require.NoError(t, in.fleet.Err())
		got := in.Snapshot()
		assert.Equal(t, 2, in.status().Instances)
		assert.Equal(t, "incident", got.DisabledReason)
		assert.Equal(t, breaker.Open, got.Breaker.State)
		assert.Equal(t, 21*time.Second, time.Until(got.Breaker.NextProbe), "the sample's 20 s, and four intervals")
		assert.Less(t, got.RateLimit.Lease.Rate, 5.0, "the other instance wants it all")
		assert.InDelta(t, 1, got.RateLimit.Tokens, 0.01, "and has emptied the bucket")

		time.Sleep(5 * time.Second)
		assert.Greater(t, in.RateLimiter().Snapshot().Lease.Rate, 99.0, "the other instance has lapsed")
	})
}

var instanceID = regexp.MustCompile(`^[A-Z2-7]{16}$`)

// shape lists each key and field, with the names and types in its value.
func (s store) shape(t *testing.T) []string {
	lines := make(map[string]bool)
	for key, fields := range s.Hashes {
		for field, text := range fields {
			var value any
			require.NoError(t, json.Unmarshal([]byte(text), &value))
			line := key + " " + instanceID.ReplaceAllString(field, "ID")
			lines[fmt.Sprintf("%s %T", line, value)] = true
			members, _ := value.(map[string]any)
			for name, member := range members {
				lines[fmt.Sprintf("%s.%s %T", line, name, member)] = true
			}
		}
	}
	for key, members := range s.Rosters {
		for id := range members {
			lines[key+" "+instanceID.ReplaceAllString(id, "ID")] = true
		}
	}
	return slices.Sorted(maps.Keys(lines))
}

func TestStateIsWrittenAsInTheSample(t *testing.T) {
	withStoredSample(t, func(t *testing.T, s site, sample store) {
		all := instances{s.joinAsInSample(), s.joinAsInSample(), s.joinAsInSample()}
		all.setBroken(true)
		all.load(t, 5)
		time.Sleep(70 * time.Second) // Until the first round of probes.
		all[0].Disable("incident")
		time.Sleep(time.Second)

		ctx, admin := t.Context(), s.admin()
		written := store{Hashes: map[string]map[string]string{}, Rosters: map[string]map[string]float64{}}
		for _, key := range admin.Keys(ctx, "*").Val() {
			written.Hashes[key], written.Rosters[key] = admin.HGetAll(ctx, key).Val(), map[string]float64{}
			for _, z := range admin.ZRangeWithScores(ctx, key, 0, -1).Val() {
				written.Rosters[key][fmt.Sprint(z.Member)] = z.Score
			}
		}
		assert.Equal(t, sample.shape(t), written.shape(t))
	})
}
