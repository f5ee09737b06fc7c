package replicas

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/replica"
	"github.com/seawall-go/seawall/seawallhttp"
)

const addressVariable = "REPLICA_ADDRESS"

// TestMain serves in place of testing, in a process that start has started.
func TestMain(m *testing.M) {
	address := os.Getenv(addressVariable)
	if address == "" {
		os.Exit(m.Run())
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		panic(err)
	}
	fmt.Println("listening")
	panic(http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) { time.Sleep(20 * time.Millisecond) })))
}

// reserve binds a port without listening, so that it stays ours while its server is dead.
func reserve(t *testing.T) (address string) {
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = syscall.Close(socket) })
	require.NoError(t, syscall.SetsockoptInt(socket, syscall.SOL_SOCKET, syscall.SO_REUSEADDR, 1))
	require.NoError(t, syscall.Bind(socket, &syscall.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	bound, err := syscall.Getsockname(socket)
	require.NoError(t, err)
	return fmt.Sprint("127.0.0.1:", bound.(*syscall.SockaddrInet4).Port)
}

func start(t *testing.T, address string) *os.Process {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), addressVariable+"="+address), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	require.True(t, bufio.NewScanner(out).Scan())
	return cmd.Process
}

// Latency on real sockets depends on the machine, so p99 is logged and not checked.
func TestRealServersOfWhichOneIsKilledAndOneStopped(t *testing.T) {
	skipIfSlow(t)
	var addresses, urls []string
	var servers []*os.Process
	for i := range 4 {
		addresses = append(addresses, reserve(t))
		urls, servers = append(urls, "http://"+addresses[i]), append(servers, start(t, addresses[i]))
	}
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt = time.Second
	p, err := seawall.New("search", cfg)
	require.NoError(t, err)
	set, err := replica.NewSet(urls, replica.Config{})
	require.NoError(t, err)
	transport := seawallhttp.NewTransport(&http.Transport{MaxIdleConnsPerHost: 100}, p)
	transport.Replicas = map[string]*replica.Set[string]{"search": set}
	defer transport.CloseIdleConnections()

	phase := func(name string, length time.Duration) Result {
		r := load(t, &http.Client{Transport: transport}, set, length)
		t.Logf("%-24s %6.2f%%  load %.3f  p50 %.0f ms  p99 %.0f ms  shares %.2f to %.2f", name, r.Success, r.Load, r.P50, r.P99, r.Least, r.Most)
		assert.GreaterOrEqual(t, r.Success, 99.8, name)
		assert.Less(t, r.Load, 1.05, name)
		return r
	}
	assert.Greater(t, phase("healthy", 5*time.Second).Least, 0.8)

	require.NoError(t, servers[0].Kill())
	require.NoError(t, servers[1].Signal(syscall.SIGSTOP))
	phase("one killed, one stopped", 20*time.Second)
	assert.Equal(t, 2, set.Snapshot().Count(replica.Out))
	assert.Zero(t, p.Snapshot().Breaker.Trips)

	start(t, addresses[0])
	require.NoError(t, servers[1].Signal(syscall.SIGCONT))
	phase("healing", 15*time.Second)
	assert.Greater(t, phase("healed", 5*time.Second).Least, 0.8)
}

// load makes 150 calls a second.
func load(t *testing.T, client *http.Client, set *replica.Set[string], length time.Duration) (r Result) {
	const gap = time.Second / 150
	before, began := set.Snapshot().Members, time.Now()
	took := make([]float64, length/gap) // Zero for a call that failed.
	var running sync.WaitGroup
	for i := range took {
		time.Sleep(time.Until(began.Add(time.Duration(i) * gap)))
		running.Go(func() {
			start := time.Now()
			req, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://search/", nil)
			if resp, err := seawallhttp.Check(client.Do(req)); err == nil {
				_, _ = io.Copy(io.Discard, resp.Body)
				resp.Body.Close()
				took[i] = time.Since(start).Seconds() * 1000
			}
		})
	}
	running.Wait()
	calls := float64(len(took))
	took = slices.DeleteFunc(took, func(ms float64) bool { return ms == 0 })
	require.NotEmpty(t, took)
	slices.Sort(took)
	r.Success, r.P50, r.P99 = 100*float64(len(took))/calls, took[len(took)/2], took[len(took)*99/100]
	var shares []float64
	for i, m := range set.Snapshot().Members {
		each := float64(m.Attempts-before[i].Attempts) / calls
		r.Load, shares = r.Load+each, append(shares, each*float64(len(before)))
	}
	r.Least, r.Most = slices.Min(shares), slices.Max(shares)
	return r
}
