package main

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/internal/fake/pipenet"
)

func TestOneLineKeepsTheCapacity(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		require.NoError(t, run(&out, func(handler http.Handler) (*http.Client, string, func()) {
			transport, stop := pipenet.Serve(handler)
			return &http.Client{Transport: transport}, "http://shop.test", func() { stop(); time.Sleep(time.Second) }
		}))
		const line = ": %d%% of the capacity went to answers that came in time\n"
		var bare, guarded int
		_, err := fmt.Sscanf(out.String(), "no guard"+line+"seawall"+line, &bare, &guarded)
		require.NoError(t, err)
		t.Log(out.String())
		assert.Less(t, bare, 25)
		assert.Greater(t, guarded, 85)
	})
}
