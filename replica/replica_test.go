package replica_test

import (
	"database/sql"
	"net/netip"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/replica"
)

func namesOf[M comparable](t *testing.T, members ...M) (names []string) {
	t.Helper()
	set, err := replica.NewSet(members, replica.Config{})
	require.NoError(t, err)
	for _, m := range set.Snapshot().Members {
		names = append(names, m.Name)
	}
	return names
}

func TestBadMembersAndSettingsAreNamed(t *testing.T) {
	for want, members := range map[string][]any{
		"there are 0 members; give 1 to 10000":            nil,
		"there are 10001 members":                         make([]any, 10_001),
		"members[1] is nil":                               {"a", (*sql.DB)(nil)},
		"members[0] is nil":                               {nil},
		"members[0] is a []int, which cannot be compared": {[]int{1}},
	} {
		_, err := replica.NewSet(members, replica.Config{})
		assert.ErrorContains(t, err, want)
	}
	for want, rules := range map[string]breaker.Config{
		"Breaker.OpenFor": {OpenFor: -1}, "Breaker.Disabled": {Disabled: true}, "Breaker.ObserveOnly": {ObserveOnly: true},
	} {
		_, err := replica.NewSet([]int{1}, replica.Config{Breaker: rules})
		assert.ErrorContains(t, err, want)
	}
}

func TestARefusedUpdateKeepsTheMembers(t *testing.T) {
	set, err := replica.NewSet([]string{"a", "b", "a"}, replica.Config{})
	require.NoError(t, err)
	require.Error(t, set.Update(nil))
	assert.Equal(t, []replica.Member{{Name: "a"}, {Name: "b"}}, set.Snapshot().Members)
}

func TestZeroSetNamesItsConstructor(t *testing.T) {
	const want = "seawall: the Set is nil or was not made by replica.NewSet; call that, and check its error"
	assert.PanicsWithError(t, want, func() { new(replica.Set[int]).Snapshot() })
	assert.PanicsWithError(t, want, func() { _ = (*replica.Set[int])(nil).Update([]int{1}) })
}

func TestNamesAreUniqueAndHoldNoPassword(t *testing.T) {
	assert.Equal(t, []string{"a:80", "[::1]:80", "db:5432", "db:5432#4", "#5", "#6", "#7", "api.test", "#9", "#10"}, namesOf(t,
		"a:80", "[::1]:80",
		"postgres://app:hunter2@db:5432/one", "postgres://db:5432/two?password=hunter2",
		"app:hunter2@tcp(db)/one", "host=db password=hunter2", "postgres://app:123/hunter2@db/one",
		"https://api.test/v3/hunter2", strings.Repeat("x", 101), "\xff\n"))
	assert.Equal(t, []string{"#1", "#2"}, namesOf(t, new(sql.DB), new(sql.DB)))
	assert.Equal(t, []string{"7", "10.0.0.1:80", "a.test"},
		namesOf[any](t, 7, netip.MustParseAddrPort("10.0.0.1:80"), &url.URL{Scheme: "https", Host: "a.test", User: url.UserPassword("a", "b")}))
}

func TestWorstComesFirst(t *testing.T) {
	s := replica.Snapshot{Members: []replica.Member{{Name: "a"}, {Name: "b", State: replica.Slow}, {Name: "c", State: replica.Out}}}
	assert.Equal(t, []replica.Member{s.Members[2], s.Members[1]}, s.Worst(2))
	assert.Len(t, s.Worst(9), 3)
	assert.Equal(t, 1, s.Count(replica.Healthy))
}
