package seawallredis_test

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/contrib/seawallredis"
)

// The Redis is the parent's, since miniredis needs SHA-1 itself.
func TestWorksWhenOnlyFIPSAlgorithmsAreAllowed(t *testing.T) {
	const addrVariable = "SEAWALL_TEST_REDIS"
	if addr := os.Getenv(addrVariable); addr != "" {
		all := site{t, addr}.start(1, withRate(10, 10))
		eventually(t, "it is in touch", all.are((*instance).isInTouch))
		return
	}
	child := exec.Command(os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), "GODEBUG=fips140=only", addrVariable+"="+anyRedis(t).addr)
	out, err := child.CombinedOutput()
	require.NoError(t, err, "%s", out)
	assert.Contains(t, string(out), "--- PASS")
}

func TestRightsInTheManualAreEnoughAndAnErrorNamesThem(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile("../../docs/fleet.md")
	require.NoError(t, err)
	rule := string(regexp.MustCompile(`ACL SETUSER .*`).Find(manual))
	var command []any
	for _, word := range strings.Fields(rule) {
		command = append(command, word)
	}
	s := site{t, startServer(t).addr}
	admin := s.admin()
	require.NoError(t, admin.Do(t.Context(), command...).Err())

	config := withRate(1000, 100)
	config.Breaker = withBreaker.Breaker
	var all instances
	for range 3 {
		client := redis.NewClient(&redis.Options{Addr: s.addr, Username: "seawall", Password: "password"})
		t.Cleanup(func() { client.Close() })
		all = append(all, newInstance(t, config).join(t, client, seawallredis.Config{Prefix: "shop", Interval: 20 * time.Millisecond}))
	}
	all.setBroken(true)
	all.load(t, 50)
	eventually(t, "the fleet's breaker opens", func() bool {
		return strings.Contains(admin.HGet(t.Context(), "shop:v1:{billing}:breaker", "fleet").Val(), `"open"`)
	})
	all.setBroken(false)
	eventually(t, "it closes", all.are((*instance).isClosed))
	all[0].Disable("test")
	eventually(t, "all are disabled", all.are((*instance).isDisabled))
	require.NoError(t, all[0].fleet.Close())
	for _, denial := range admin.ACLLog(t.Context(), 100).Val() {
		assert.NotEqual(t, "lua", denial.Context, denial.Object)
	}

	require.NoError(t, admin.Do(t.Context(), "ACL", "SETUSER", "seawall", "-time").Err())
	_, commands, _ := strings.Cut(rule, "~shop:* ")
	require.NotEmpty(t, commands)
	eventually(t, "the error names the rights", func() bool {
		err := all[1].fleet.Err()
		return err != nil && strings.Contains(err.Error(), commands)
	})
}
