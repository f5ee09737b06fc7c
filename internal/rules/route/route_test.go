package route_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/internal/rules/route"
)

func TestPathsThatDifferInAnIdentifierAreOneRoute(t *testing.T) {
	for _, id := range []string{"8", "123456", "0b6f6d3e-52c1-4c5e-9c2e-7d1f3a9b8c41"} {
		assert.Equal(t, route.IDOf("/users/7/orders"), route.IDOf("/users/"+id+"/orders"), id)
	}
	assert.NotEqual(t, route.IDOf("/orders"), route.IDOf("/orders/7"))
	assert.NotEqual(t, route.IDOf("shard-101"), route.IDOf("shard-102"))
	assert.NotEqual(t, route.IDOf("/v1/users"), route.IDOf("/v2/users"))
	assert.NotEqual(t, route.IDOf("/shop.v1.Billing/Get"), route.IDOf("/shop.v1.Billing/List"))
	assert.Equal(t, route.IDOf(strings.Repeat("x", 200)), route.IDOf(strings.Repeat("x", 1<<20)))
}

func TestNamesThatComeOnceAreOneRouteAndPushOutNoOther(t *testing.T) {
	var table route.Table
	once := func(i int) route.Slot {
		return table.Find(route.IDOf(fmt.Sprintf("/files/%c%c%c", 'A'+i%50, 'A'+i/50%50, 'A'+i/2500)))
	}
	for i := range 5000 {
		once(i)
	}
	for i := range 1000 {
		slot := table.Find(route.IDOf("/health"))
		assert.True(t, slot != route.Other || i < 20, "call %d", i)
		for j := range 20 {
			assert.Equal(t, route.Other, once(5000+20*i+j))
		}
	}
}
