package sdks_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/examples/sdks"
	"github.com/seawall-go/seawall/policy"
)

// A network leads to a redis-server, and fails as often as it is told to.
type network struct {
	socket                    string
	refusedDials, lostReplies atomic.Int64
}

func (n *network) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	socket := n.socket
	if n.refusedDials.Add(-1) >= 0 {
		socket += ".absent"
	}
	conn, err := new(net.Dialer).DialContext(ctx, "unix", socket)
	if err != nil {
		return nil, err
	}
	return &lossy{Conn: conn, network: n}, nil
}

// A lossy connection loses replies to commands on the key "visits".
type lossy struct {
	net.Conn
	network *network
	losing  bool
}

func (c *lossy) Write(p []byte) (int, error) {
	c.losing = bytes.Contains(p, []byte("visits")) && c.network.lostReplies.Add(-1) >= 0
	return c.Conn.Write(p)
}

func (c *lossy) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.losing {
		c.Close()
		return 0, io.EOF
	}
	return n, err
}

func counter(t *testing.T) (*sdks.Counter, *network) {
	program, err := exec.LookPath("redis-server")
	if err != nil && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
		t.Skip("redis-server is not on PATH; install it to run this test")
	}
	require.NoError(t, err)
	dir, err := os.MkdirTemp("", "redis") // The path of t.TempDir can be too long for a socket.
	require.NoError(t, err)
	n := &network{socket: filepath.Join(dir, "socket")}
	server := exec.CommandContext(t.Context(), program, "--port", "0", "--unixsocket", n.socket, "--dir", dir)
	require.NoError(t, server.Start())
	t.Cleanup(func() {
		_ = server.Wait() // It reports the kill.
		os.RemoveAll(dir)
	})
	require.Eventually(t, func() bool {
		conn, err := net.Dial("unix", n.socket)
		return err == nil && conn.Close() == nil
	}, 30*time.Second, 5*time.Millisecond)

	c, err := sdks.NewCounter(redis.Options{Network: "unix", Addr: n.socket, Dialer: n.dial})
	require.NoError(t, err)
	t.Cleanup(func() { c.Client.Close() })
	return c, n
}

func TestIncrementWhoseReplyIsLostIsAppliedOnce(t *testing.T) {
	c, n := counter(t)
	n.lostReplies.Store(100)
	_, err := c.Increment(t.Context(), "visits")
	var failed *seawall.Error
	require.ErrorAs(t, err, &failed)
	assert.True(t, failed.MaybeSent)

	n.lostReplies.Store(2)
	visits, err := c.Get(t.Context(), "visits")
	require.NoError(t, err, "a read is retried")
	assert.EqualValues(t, 1, visits)
}

func TestIncrementThatRedisCannotHaveRunIsRetried(t *testing.T) {
	c, n := counter(t)
	n.refusedDials.Store(2)
	visits, err := c.Increment(t.Context(), "visits")
	require.NoError(t, err)
	assert.EqualValues(t, 1, visits)
	assert.EqualValues(t, 2, c.Pipeline.Snapshot().Retries)

	require.NoError(t, c.Client.ConfigSet(t.Context(), "maxmemory", "1").Err())
	_, err = c.Increment(t.Context(), "visits")
	var failed *seawall.Error
	require.ErrorAs(t, err, &failed)
	assert.Equal(t, 3, failed.Attempts)
	assert.False(t, failed.MaybeSent)
}

func TestMissingKeyAndWrongTypeAreAnswers(t *testing.T) {
	c, _ := counter(t)
	_, err := c.Get(t.Context(), "absent")
	require.ErrorIs(t, err, redis.Nil)
	require.NoError(t, c.Client.LPush(t.Context(), "list", 1).Err())
	_, err = c.Get(t.Context(), "list")
	require.ErrorContains(t, err, "WRONGTYPE")
	assert.EqualValues(t, 2, c.Pipeline.Snapshot().Attempts[policy.Denied])
}
