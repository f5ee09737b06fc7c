package seawallhttp_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallhttp"
)

// A derivingGate derives a context that outlives its Acquire.
type derivingGate struct {
	derived context.Context
	cancel  context.CancelFunc
}

func (g *derivingGate) Acquire(ctx context.Context) (policy.Permit, error) {
	g.derived, g.cancel = context.WithCancel(ctx)
	return 0, nil
}

func (*derivingGate) Release(policy.Permit, policy.Result) {}

// Package context ends the process if a parent is done and has no error.
func TestGateCanDeriveAContextFromARequestWithATimeout(t *testing.T) {
	for name, streamLasts := range map[string]time.Duration{"within it": 0, "past it": time.Second} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate := new(derivingGate)
				p, err := seawall.New("inbound", seawall.Config{Gates: []policy.Gate{gate}})
				require.NoError(t, err)
				r := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", http.NoBody)
				r.Header.Set(seawallhttp.TimeoutHeader, "100")
				behind(p, func(w http.ResponseWriter, _ *http.Request) {
					w.WriteHeader(http.StatusOK)
					time.Sleep(streamLasts)
				})(httptest.NewRecorder(), r)
				defer gate.cancel()

				synctest.Wait()
				assert.ErrorIs(t, gate.derived.Err(), context.Canceled)
				assert.EqualValues(t, 1, p.Snapshot().Calls[policy.Succeeded])
			})
		})
	}
}
