package seawallconnect

import (
	"context"
	"errors"
	"net/http/httptrace"
	"sync/atomic"
	"time"

	"connectrpc.com/connect"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/oauth"
	"github.com/seawall-go/seawall/internal/top/rpc"
)

// ClientInterceptor sends a client's calls through p. Give the client an
// http.Client that does not retry. Interceptors after this one run for each
// attempt, on the same request, so they should set headers and not add them.
//
// A failed call's error holds the last attempt's [*connect.Error], and also
// matches [*seawall.Error] and the policy's reason. A refused call has the code
// Unavailable, or ResourceExhausted for a rate limit.
//
// A stream with one request is timed until the server's headers arrive. If it is
// idempotent, it is retried until its first message, or until you ask for those
// headers. A stream of requests is never retried; if it has one reply, the wait
// for that is timed like an attempt. A stream keeps its permits until it ends, so
// read it to its end, close it or cancel it.
func ClientInterceptor(p *seawall.Pipeline, opts ...Option) connect.Interceptor {
	return &client{interceptor{p, shared(opts)}}
}

type client struct{ interceptor }

func (*client) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return next
}

func (c *client) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (connect.AnyResponse, error) {
		call := rpc.Call{Settings: c.settingsFor(req.Spec())}
		if call.Exempt || !req.Spec().IsClient {
			return next(ctx, req)
		}
		opts := call.Options()
		resp, err := seawall.Do(ctx, call.Pipeline, func(ctx context.Context) (connect.AnyResponse, error) {
			call.Begin()
			l := &unwatched
			if call.Safety != rpc.OnlyReads {
				l = new(leg)
				ctx = l.watch(ctx)
			}
			resp, err := next(ctx, req)
			if err != nil {
				awaitDeadline(ctx)
				return nil, call.Failed(ctx, l, err)
			}
			return resp, nil
		}, opts[:]...)
		if err != nil {
			_, err = call.ForCaller(err)
		}
		return resp, err
	}
}

// awaitDeadline lets a deadline pass that is under a millisecond away. Connect rounds
// it down for the server, whose failure would otherwise seem to come with time to spare.
func awaitDeadline(ctx context.Context) {
	if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) < time.Millisecond {
		time.Sleep(time.Until(deadline))
	}
}

// A leg is what net/http reports of one attempt.
type leg struct {
	trace            httptrace.ClientTrace
	asked, connected atomic.Bool
}

var unwatched leg // A read is resent whether it left or not.

func (l *leg) watch(ctx context.Context) context.Context {
	l.trace.GetConn = func(string) { l.asked.Store(true) }
	l.trace.GotConn = func(httptrace.GotConnInfo) { l.connected.Store(true) }
	return httptrace.WithClientTrace(ctx, &l.trace)
}

// Unsent needs more than silence, since the client may not trace at all.
func (l *leg) Unsent(err error) bool {
	return !l.connected.Load() && !connect.IsWireError(err) && (l.asked.Load() || oauth.IsRefusedGrant(err.Error()))
}

func (*leg) Trailer(err error, key string) []string {
	if coded, _ := errors.AsType[*connect.Error](err); connect.IsWireError(err) {
		return coded.Meta().Values(key)
	}
	return nil
}
