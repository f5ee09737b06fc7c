package seawallredis_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"
	"github.com/stretchr/testify/require"
)

const (
	noRedis = "redis-server is not on PATH"
	// With no address go-redis would look up localhost, which a bubble cannot do.
	neverDialled = "127.0.0.1:0"
)

func TestMain(m *testing.M) {
	logging.Disable()
	if !hasRedis() {
		if os.Getenv("SEAWALL_REQUIRE_TOOLS") != "" {
			fmt.Println(noRedis + ", and SEAWALL_REQUIRE_TOOLS is set")
			os.Exit(1)
		}
		fmt.Println(noRedis + ": testing on miniredis, and skipping crashes, Sentinel and Cluster")
	}
	os.Exit(m.Run())
}

func hasRedis() bool {
	_, err := exec.LookPath("redis-server")
	return err == nil
}

// A server is a redis-server process.
type server struct {
	t       *testing.T
	addr    string
	args    []string
	process *exec.Cmd
}

func freePort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

func startServer(t *testing.T, args ...string) *server {
	if !hasRedis() {
		t.Skip(noRedis)
	}
	port := freePort(t)
	s := &server{t: t, addr: "127.0.0.1:" + port, args: append(args, "--bind", "127.0.0.1", "--port", port, "--dir", t.TempDir())}
	s.start()
	t.Cleanup(s.kill)
	return s
}

func (s *server) start() {
	s.process = exec.Command("redis-server", s.args...)
	require.NoError(s.t, s.process.Start())
	eventually(s.t, "Redis listens", func() bool {
		conn, err := net.Dial("tcp", s.addr)
		return err == nil && conn.Close() == nil
	})
}

func (s *server) kill() {
	_ = s.process.Process.Kill() // It may be dead already.
	_ = s.process.Wait()
}

func (s *server) pause()  { require.NoError(s.t, s.process.Process.Signal(syscall.SIGSTOP)) }
func (s *server) resume() { require.NoError(s.t, s.process.Process.Signal(syscall.SIGCONT)) }

// A site is a Redis, as instances see it.
type site struct {
	t    *testing.T
	addr string
}

// anyRedis is a real Redis if there is one, in real time.
func anyRedis(t *testing.T) site {
	t.Parallel()
	if hasRedis() {
		return site{t, startServer(t).addr}
	}
	mini := miniredis.RunT(t)
	return site{t, mini.Addr()}
}

// inVirtualTime runs test against a miniredis whose clock follows the bubble's,
// skew ahead. Time stands still while a goroutine waits on a socket, so the
// results do not depend on the machine's load.
func inVirtualTime(t *testing.T, skew time.Duration, test func(*testing.T, site)) {
	t.Parallel()
	mini := miniredis.RunT(t)
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(context.Background())
		t.Cleanup(stop)
		const tick = 5 * time.Millisecond
		mini.SetTime(time.Now().Add(skew))
		go func() {
			for sleep(ctx, tick) {
				mini.SetTime(time.Now().Add(skew))
				mini.FastForward(tick)
			}
		}()
		test(t, site{t, mini.Addr()})
	})
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(max(d, 1)):
		return true
	case <-ctx.Done():
		return false
	}
}

// hungRedis returns a client whose server never reads or answers. It has no
// socket, so virtual time passes while it waits.
func hungRedis(t *testing.T) *redis.Client {
	client := redis.NewClient(&redis.Options{Addr: neverDialled, Dialer: func(context.Context, string, string) (net.Conn, error) {
		conn, _ := net.Pipe()
		return conn, nil
	}})
	t.Cleanup(func() {
		client.Close()
		time.Sleep(time.Minute) // For the client's goroutines.
	})
	return client
}

// A wire is one client's network, which can fail.
type wire struct {
	cut         atomic.Bool
	loseReplies atomic.Int32 // To one script in so many.
	scripts     atomic.Int32
	written     atomic.Int64
}

type wireConn struct {
	net.Conn
	*wire
	doomed bool
}

func (c *wireConn) Write(p []byte) (int, error) {
	if c.cut.Load() {
		return 0, io.ErrClosedPipe
	}
	every := c.loseReplies.Load()
	c.doomed = every > 0 && bytes.Contains(p, []byte("eval")) && c.scripts.Add(1)%every == 0
	c.written.Add(int64(len(p)))
	return c.Conn.Write(p)
}

func (c *wireConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if c.doomed { // Redis has run the script.
		c.Close()
		return 0, io.EOF
	}
	return n, err
}

func (s site) connect() (*redis.Client, *wire) {
	w := new(wire)
	client := redis.NewClient(&redis.Options{Addr: s.addr, Dialer: func(_ context.Context, network, addr string) (net.Conn, error) {
		conn, err := net.Dial(network, addr)
		return &wireConn{Conn: conn, wire: w}, err
	}})
	s.t.Cleanup(func() { client.Close() })
	return client, w
}

func (s site) admin() *redis.Client {
	client, _ := s.connect()
	return client
}

func (s site) flush() { require.NoError(s.t, s.admin().FlushAll(s.t.Context()).Err()) }

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for start := time.Now(); !holds(); time.Sleep(10 * time.Millisecond) {
		require.Less(t, time.Since(start), 40*time.Second, "waiting until %s", what)
	}
}
