package dns

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strings"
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

// A client calls the service, and counts the answers of each pod.
type client struct {
	http.Client
	set *replica.Set[string]

	mu      sync.Mutex
	answers map[string]int
}

func newClient(t *testing.T, names *nameServer, port uint16, http2 bool) *client {
	p, err := seawall.New("search", seawall.Defaults())
	require.NoError(t, err)
	set, err := replica.FollowDNS(t.Context(), fmt.Sprint(service, ":", port), replica.Config{Resolver: names.resolver(), Interval: 500 * time.Millisecond})
	require.NoError(t, err)
	trust := &tls.Config{RootCAs: x509.NewCertPool()}
	trust.RootCAs.AddCert(certificate().Leaf)
	base := &http.Transport{TLSClientConfig: trust, ForceAttemptHTTP2: http2, DialContext: (&net.Dialer{Resolver: names.resolver()}).DialContext}
	transport := seawallhttp.NewTransport(seawallhttp.ByAddress(base), p)
	transport.Replicas = map[string]*replica.Set[string]{service: set}
	t.Cleanup(transport.CloseIdleConnections)
	return &client{Client: http.Client{Transport: transport}, set: set, answers: map[string]int{}}
}

func (c *client) call(method string) error {
	req, _ := http.NewRequest(method, "https://"+service+"/items", strings.NewReader("tea"))
	resp, err := seawallhttp.Check(c.Do(req))
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.answers[resp.Header.Get("Pod")]++
	return resp.Body.Close()
}

func (c *client) answersOf(p *pod) int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.answers[p.address.String()]
}

// keepCalling runs eight callers, none of which may fail, until stop is called.
func (c *client) keepCalling(t *testing.T, method string) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			for ok := true; ok && ctx.Err() == nil; {
				ok = assert.NoError(t, c.call(method))
			}
		})
	}
	return func() { cancel(); callers.Wait() }
}

func await(t *testing.T, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, 5*time.Millisecond)
}

func TestARollingRestartLosesNoCall(t *testing.T) {
	for name, restart := range map[string]struct {
		method string
		signal syscall.Signal
		// A write that meets a closing connection may have arrived, and cannot be sent
		// again. So its server goes on until the clients have left, as with a preStop hook.
		drains bool
	}{
		"reads, stopped":  {http.MethodGet, syscall.SIGTERM, false},
		"reads, killed":   {http.MethodGet, syscall.SIGKILL, false},
		"writes, drained": {http.MethodPost, syscall.SIGTERM, true},
	} {
		for _, http2 := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, HTTP/2 %v", name, http2), func(t *testing.T) {
				t.Parallel()
				names, pods := startNameServer(t), []*pod{startPod(t, 2, 0)}
				port := pods[0].address.Port()
				pods = append(pods, startPod(t, 3, port), startPod(t, 4, port))
				names.publish(pods...)
				c := newClient(t, names, port, http2)
				stop := c.keepCalling(t, restart.method)
				defer stop()

				for i, old := range slices.Clone(pods) {
					await(t, func() bool { return c.answersOf(old) > 20 })
					pods[i] = startPod(t, 5+i, port)
					names.publish(pods...)
					isServing := func() bool { return c.answersOf(pods[i]) > 20 }
					if restart.drains {
						await(t, isServing)
					}
					require.NoError(t, old.process.Signal(restart.signal))
					await(t, isServing)
				}
				stop()
				assert.Len(t, c.answers, 6)
				t.Log(c.answers)
			})
		}
	}
}

func TestCallsOutlastTheNameServersFaults(t *testing.T) {
	t.Parallel()
	names, only := startNameServer(t), startPod(t, 2, 0)
	c := newClient(t, names, only.address.Port(), true)
	require.ErrorContains(t, c.call(http.MethodPost), "no such host")
	lookupSays := func(text string) func() bool {
		return func() bool { return strings.Contains(fmt.Sprint(c.set.Snapshot().LookupErr), text) }
	}
	names.publish(only)
	await(t, lookupSays("<nil>"))
	defer c.keepCalling(t, http.MethodPost)()

	names.fail(true)
	await(t, lookupSays("server misbehaving"))
	names.publish()
	names.fail(false)
	await(t, lookupSays("no such host"))
	before := c.answersOf(only)
	await(t, func() bool { return c.answersOf(only) > before+20 })
}
