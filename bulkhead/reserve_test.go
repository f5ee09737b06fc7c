package bulkhead_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/internal/fake"
	"github.com/seawall-go/seawall/policy"
)

func TestRefusedCriticalCallReservesASlotUntilSuchCallsStop(t *testing.T) {
	aloneAndInAPipeline(t, bulkhead.Config{MaxConcurrent: 4}, func(t *testing.T, s subject) {
		fill := func() (running int) {
			for range 4 {
				s.arrive(t.Context(), policy.Normal, fake.Deaf(time.Second, nil))
			}
			return s.load()[0]
		}
		require.Equal(t, 4, fill())
		require.ErrorIs(t, <-s.arrive(t.Context(), policy.Critical, fake.Succeed), bulkhead.ErrFull)

		time.Sleep(2 * time.Second)
		assert.Equal(t, 3, fill())
		assert.NoError(t, <-s.arrive(t.Context(), policy.Critical, fake.Succeed))

		time.Sleep(11 * time.Second)
		assert.Equal(t, 4, fill())
		time.Sleep(2 * time.Second)
	})
}
