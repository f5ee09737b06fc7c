package dns

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/dns/dnsmessage"
)

// A nameServer knows the addresses of one name, and gives them in a random order.
type nameServer struct {
	conn net.PacketConn

	mu        sync.Mutex
	addresses []netip.Addr
	isFailing bool
}

func startNameServer(t *testing.T) *nameServer {
	conn, err := net.ListenPacket("udp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	s := &nameServer{conn: conn}
	go func() {
		for packet := make([]byte, 1500); ; {
			n, from, err := conn.ReadFrom(packet)
			if err != nil {
				return
			}
			var m dnsmessage.Message
			if m.Unpack(packet[:n]) == nil && len(m.Questions) == 1 {
				s.answer(&m)
				reply, _ := m.Pack()
				_, _ = conn.WriteTo(reply, from)
			}
		}
	}()
	return s
}

func (s *nameServer) answer(m *dnsmessage.Message) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m.Response, m.Authoritative, m.Additionals = true, true, nil
	switch q := m.Questions[0]; {
	case s.isFailing:
		m.RCode = dnsmessage.RCodeServerFailure
	case q.Name.String() != service+"." || len(s.addresses) == 0:
		m.RCode = dnsmessage.RCodeNameError
	case q.Type == dnsmessage.TypeA:
		for _, i := range rand.Perm(len(s.addresses)) {
			m.Answers = append(m.Answers, dnsmessage.Resource{
				Header: dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class},
				Body:   &dnsmessage.AResource{A: s.addresses[i].As4()},
			})
		}
	}
}

func (s *nameServer) publish(pods ...*pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.addresses = nil
	for _, p := range pods {
		s.addresses = append(s.addresses, p.address.Addr())
	}
}

func (s *nameServer) fail(isFailing bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.isFailing = isFailing
}

// resolver asks s, whichever server the machine's settings name.
func (s *nameServer) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "udp", s.conn.LocalAddr().String())
	}}
}
