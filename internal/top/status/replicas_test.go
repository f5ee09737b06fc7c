package status_test

import (
	"context"
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/replica"
)

func TestStatusPageNamesABadMemberThatCostsNoCalls(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := lookAt(t, map[string]seawall.Config{"db": seawall.Defaults()})
		members := make([]int, 30)
		for i := range members {
			members[i] = i
		}
		set, err := replica.NewSet(members, replica.Config{Breaker: breaker.Config{ConsecutiveFailures: 1, OpenFor: time.Hour}})
		require.NoError(t, err)
		o.read("")
		for range 100 {
			_, err := seawall.DoOn(t.Context(), o.pipeline("db"), set, func(_ context.Context, member int) (int, error) {
				if member == 29 {
					return 0, errWithSecret
				}
				return 0, nil
			})
			require.NoError(t, err)
		}
		row := o.after(time.Second)
		assert.Equal(t, []string{"degraded", "bad_members", "Of 30 members, 29 is out. Calls go to the rest."}, []string{row.Health, row.State, row.Summary})

		var page struct {
			Pipelines []struct {
				Replicas struct {
					States  map[string]int
					Members []json.RawMessage
				}
			}
		}
		require.NoError(t, json.Unmarshal(o.request(http.MethodGet, "format=json").Body.Bytes(), &page))
		replicas := page.Pipelines[0].Replicas
		assert.Equal(t, map[string]int{"healthy": 29, "out": 1}, replicas.States)
		require.Len(t, replicas.Members, 20)
		assert.JSONEq(t, `{"name": "29", "state": "out", "in_flight": 0, "attempts": 1, "failures": 1}`, string(replicas.Members[0]))
	})
}
