package seawallconnect

import (
	"context"
	"errors"
	"io"
	"net/http"
	"slices"

	"connectrpc.com/connect"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/rpc"
	"github.com/seawall-go/seawall/internal/top/server"
)

// ServerInterceptor admits a server's calls through p, and takes the place of
// seawallhttp.Middleware for them. On [seawall.Defaults] it holds an overloaded
// server at its capacity. Health checks are exempt, unless [For] gives them [WithPipeline].
//
// A handler runs at most once, on a context with the earlier of the caller's
// deadline and p's, and its error reaches the caller unchanged. A refusal is
// Unavailable, or ResourceExhausted for a rate limit. It carries the shed mark,
// as does the failure of a handler whose own dependency was shed.
//
// A stream keeps its permits until the handler returns. p's timeouts end with
// its first Send, which may be of nil, and do not apply to a stream of requests.
func ServerInterceptor(p *seawall.Pipeline, opts ...Option) connect.Interceptor {
	return &guard{interceptor{p, rpc.ForServer(shared(opts))}}
}

type guard struct{ interceptor }

func (*guard) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

func (g *guard) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, req connect.AnyRequest) (resp connect.AnyResponse, _ error) {
		s := g.settingsFor(req.Spec())
		if s.Exempt || req.Spec().IsClient {
			return next(ctx, req)
		}
		shed, err := s.Serve(ctx, termsOf(req.Spec(), req.Header()), nil, func(r *server.Request) (err error) {
			resp, err = next(r, req)
			return err
		})
		if shed != "" {
			if info, ok := connect.CallInfoForHandlerContext(ctx); ok && req.Peer().Protocol == connect.ProtocolConnect {
				markShed(info.ResponseHeader(), shed) // Where an HTTP client looks.
			} else if ok {
				markShed(info.ResponseTrailer(), shed)
			}
		}
		return resp, err
	}
}

func (g *guard) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		s := g.settingsFor(conn.Spec())
		if s.Exempt {
			return next(ctx, conn)
		}
		shed, err := s.Serve(ctx, termsOf(conn.Spec(), conn.RequestHeader()), nil, func(r *server.Request) error {
			return next(r, &handlerConn{conn, r})
		})
		if shed != "" {
			markShed(conn.ResponseTrailer(), shed)
		}
		return err
	}
}

func termsOf(spec connect.Spec, h http.Header) server.Terms {
	return server.Terms{
		Timeout:        rpc.ShortestTimeout(slices.Concat(h["Seawall-Timeout-Ms"], h["X-Envoy-Expected-Rq-Timeout-Ms"])),
		RemoteDeadline: len(h["Connect-Timeout-Ms"])+len(h["Grpc-Timeout"]) > 0,
		Unary:          spec.StreamType == connect.StreamTypeUnary,
		LongBody:       spec.StreamType&connect.StreamTypeClient != 0,
	}
}

func markShed(h http.Header, pushback string) {
	h.Set(rpc.ShedKey, "1")
	h.Set(rpc.PushbackKey, pushback)
}

type handlerConn struct {
	connect.StreamingHandlerConn
	request *server.Request
}

func (c *handlerConn) Receive(m any) error {
	start := c.request.BeginRead()
	err := c.StreamingHandlerConn.Receive(m)
	if errors.Is(err, io.EOF) {
		c.request.EndRead(start, 0, io.EOF)
	} else {
		c.request.EndRead(start, 0, err)
	}
	return err
}

func (c *handlerConn) Send(m any) error {
	c.request.Respond(true)
	return c.StreamingHandlerConn.Send(m)
}
