package browser_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/replica"
)

func TestListsTheMembersOfAReplicaSet(t *testing.T) {
	t.Parallel()
	pipelines := registryOf(t, "search")
	search := get(t, pipelines, "search")
	set, err := replica.NewSet([]string{"https://a.test", "https://app:hunter2@b.test", "<b>c</b>"},
		replica.Config{Breaker: breaker.Config{ConsecutiveFailures: 1, OpenFor: time.Hour}})
	require.NoError(t, err)
	for range 9 {
		_, _ = seawall.DoOn(t.Context(), search, set, func(_ context.Context, member string) (int, error) {
			if member == "https://a.test" {
				return 0, errors.New("down")
			}
			return 0, nil
		})
	}
	drive(t, search)

	b := open(t, pipelines)
	b.shows(".row .summary", "Of 3 members, a.test is out.")
	b.openEveryRow()
	for _, text := range []string{"2 healthy, 1 out", "a.test is out, 1 of 1 attempt failed", "b.test is healthy", "#3 is healthy"} {
		b.shows(".row .policies", text)
	}
	b.screenshot("replicas")
	b.do(chromedp.EmulateViewport(375, 1500, chromedp.EmulateMobile))
	b.assertFitsWidth(375)
}
