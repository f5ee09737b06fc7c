package seawallgrpc_test

import (
	"context"
	"net"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/test/bufconn"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/contrib/seawallgrpc"
	"github.com/seawall-go/seawall/replica"
)

func roundRobin() grpc.DialOption {
	balancing := grpc.WithDefaultServiceConfig(`{"loadBalancingConfig": [{"round_robin": {}}]}`)
	return balancing
}

// balanced starts the servers under one name, and makes 30 calls, which it returns the failures of.
func balanced(t *testing.T, balancing grpc.DialOption, before func(), servers ...*server) (lost int) {
	var state resolver.State
	for i, s := range servers {
		s.start(t, inMemory)
		state.Addresses = append(state.Addresses, resolver.Address{Addr: strconv.Itoa(i)})
	}
	names := manual.NewBuilderWithScheme("test")
	names.InitialState(state)
	conn := must(grpc.NewClient("test:///store", append(through(pipeline(seawall.Defaults()), seawallgrpc.Idempotent()),
		balancing, grpc.WithResolvers(names), grpc.WithDisableRetry(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
			return servers[must(strconv.Atoi(address))].listener.(*bufconn.Listener).DialContext(ctx)
		}))...))
	defer conn.Close()
	conn.Connect()
	synctest.Wait()
	before()
	synctest.Wait()
	for range 30 {
		if _, err := invoke(t.Context(), conn, "/test.Store/Get", "key"); err != nil {
			lost++
		}
		time.Sleep(10 * time.Millisecond)
	}
	return lost
}

func TestEachAttemptIsANewPickOfGRPCsBalancer(t *testing.T) {
	unavailable := status.Error(codes.Unavailable, "down")
	inVirtualTime(t, "round_robin sends the retry elsewhere, and keeps a failing server", func(t *testing.T) {
		bad := failing(unavailable)
		assert.Zero(t, balanced(t, roundRobin(), func() {}, bad, &server{unary: echo}, &server{unary: echo}))
		assert.InDelta(t, 15, bad.runs.Load(), 1)
	})
	inVirtualTime(t, "round_robin keeps a hung server", func(t *testing.T) {
		bad := &server{unary: hang}
		assert.Zero(t, balanced(t, roundRobin(), func() {}, bad, &server{unary: echo}, &server{unary: echo}))
		assert.InDelta(t, 15, bad.runs.Load(), 1)
	})
	inVirtualTime(t, "round_robin leaves out a server that has stopped", func(t *testing.T) {
		gone, a, b := &server{unary: echo}, &server{unary: echo}, &server{unary: echo}
		assert.Zero(t, balanced(t, roundRobin(), func() { gone.grpc.Stop() }, gone, a, b))
		assert.InDelta(t, 15, a.runs.Load(), 1)
		assert.InDelta(t, 15, b.runs.Load(), 1)
	})
	inVirtualTime(t, "pick_first stays with a failing server", func(t *testing.T) {
		good := &server{unary: echo}
		assert.Equal(t, 30, balanced(t, grpc.EmptyDialOption{}, func() {}, failing(unavailable), good))
		assert.Zero(t, good.runs.Load())
	})
}

func TestASetOfConnectionsLeavesOutAFailingServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		bad, good := failing(status.Error(codes.Unavailable, "down")), &server{unary: echo}
		set := must(replica.NewSet([]*grpc.ClientConn{bad.start(t, inMemory).dial(t), good.start(t, inMemory).dial(t)}, replica.Config{}))
		cfg := seawall.Defaults()
		cfg.Classify = seawallgrpc.Classify
		p := pipeline(cfg)
		for range 200 {
			_, err := seawall.DoOn(t.Context(), p, set, func(ctx context.Context, conn *grpc.ClientConn) (string, error) {
				return invoke(ctx, conn, "/test.Store/Get", "key")
			})
			assert.NoError(t, err)
			time.Sleep(10 * time.Millisecond)
		}
		assert.Less(t, bad.runs.Load(), int64(15))
	})
}
