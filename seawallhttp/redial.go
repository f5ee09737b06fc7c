package seawallhttp

import (
	"context"
	"hash/maphash"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/policy"
)

// net/http keeps a connection that brings nothing but errors, and an HTTP/2 one
// that brings nothing at all. So the next request to that host, which most likely
// gets the same connection, has Close set, and the one after it dials again.

const (
	// Handshakes cost a failing server more work, so a Transport gives up only this
	// many connections at once, and then one in each redialEvery.
	redialBurst, redialEvery = 8, 100 * time.Millisecond
	// A caller's own deadline that is shorter says nothing about the connection.
	shortestSilence = time.Second
)

// A redialer knows the hosts whose connection should be given up. Hosts that share
// a slot can hide each other's trouble, and then fare as with a plain client.
type redialer struct {
	hosts  [256]hostState
	paidTo atomic.Int64
}

type hostState struct {
	answers atomic.Uint32
	due     atomic.Bool
}

var seed = maphash.MakeSeed()

func (r *redialer) stateOf(host string) *hostState {
	return &r.hosts[maphash.String(seed, host)%uint64(len(r.hosts))]
}

// closeIfDue runs just before x is sent.
func (r *redialer) closeIfDue(x *exchange) {
	x.host = r.stateOf(x.req.URL.Host)
	x.answersBefore = x.host.answers.Load()
	if x.host.due.Load() && first(x.req.Header, "Upgrade") == "" && x.host.due.Swap(false) {
		x.req.Close = true
	}
}

// leave gives up the connection that x used, unless it is closing already.
func (r *redialer) leave(x *exchange) {
	if x.req.Close || x.host.due.Load() {
		return
	}
	now, paidTo := clock.Now(), r.paidTo.Load()
	next := max(clock.Instant(paidTo), now).Add(redialEvery)
	if next.Sub(now) <= redialBurst*redialEvery && r.paidTo.CompareAndSwap(paidTo, int64(next)) {
		x.host.due.Store(true)
	}
}

// mayFindBetterServer reports whether x got a server's error from a name, which
// may have other addresses.
func (x *exchange) mayFindBetterServer(err error) bool {
	_, notAddress := netip.ParseAddr(x.req.URL.Hostname())
	return notAddress != nil && isServerFault(x.resp.StatusCode) && !x.resp.Close &&
		policy.Judge(context.Background(), err).Outcome == policy.Failed
}

// metSilence reports whether x timed out, and no other request to its host got an
// answer in the meantime.
func (x *exchange) metSilence(caller context.Context, err error) bool {
	if x.host.answers.Load() != x.answersBefore {
		return false
	}
	if deadline, ok := caller.Deadline(); ok && time.Until(deadline) <= 0 {
		return x.allowed >= shortestSilence
	}
	return caller.Err() == nil && isTimeout(err)
}
