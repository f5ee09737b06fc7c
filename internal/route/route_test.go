package route_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/internal/clock"
	"github.com/seawall-go/seawall/internal/route"
)

func TestPathsThatDifferInAnIdentifierAreOneRoute(t *testing.T) {
	for _, id := range []string{"8", "123456", "0b6f6d3e-52c1-4c5e-9c2e-7d1f3a9b8c41"} {
		assert.Equal(t, route.SlotOf("/users/7/orders"), route.SlotOf("/users/"+id+"/orders"), id)
	}
	assert.NotEqual(t, route.SlotOf("/v1/users"), route.SlotOf("/v2/users"))
	assert.NotEqual(t, route.SlotOf("/shop.v1.Billing/Get"), route.SlotOf("/shop.v1.Billing/List"))
	assert.Equal(t, route.SlotOf(strings.Repeat("x", 200)), route.SlotOf(strings.Repeat("x", 1<<20)))
}

func TestHangUpsBecomeUsualOnlyWithTime(t *testing.T) {
	var r route.Route
	now := clock.Instant(time.Hour)
	hangUpsFor := func(d time.Duration) {
		for end := now.Add(d); now < end; now = now.Add(2 * time.Millisecond) {
			r.Record(now, time.Second, false)
		}
	}
	assert.False(t, r.IsOverdue(time.Hour), "nothing is known")
	r.Record(now, 100*time.Millisecond, true)
	hangUpsFor(10 * time.Second)
	assert.True(t, r.IsOverdue(time.Second))
	hangUpsFor(2 * time.Minute)
	assert.False(t, r.IsOverdue(time.Second))
}
