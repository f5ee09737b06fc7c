package seawallgrpc

import (
	"context"
	"slices"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/oauth"
	"github.com/seawall-go/seawall/policy"
)

// A call is what the attempts of a client's call share.
type call struct {
	settings
	fullMethod string
	attempts   atomic.Int64
	// passed are the caller's options that every attempt gets. outputs are those
	// that gRPC would write to or call for each attempt; we do that once.
	passed, outputs []grpc.CallOption
	room            [2]grpc.CallOption // Spares the usual call an allocation.
}

func (c *call) prepare(p *seawall.Pipeline, method string, defaults []Option, opts []grpc.CallOption) {
	c.fullMethod, c.passed = method, c.room[:0]
	c.start(p, method)
	c.apply(defaults)
	for _, opt := range opts {
		switch o := opt.(type) {
		case Option:
			if c.reachOf(o) != otherMethods {
				o.change(&c.settings)
			}
		case grpc.HeaderCallOption, grpc.TrailerCallOption, grpc.PeerCallOption, grpc.OnFinishCallOption:
			c.outputs = append(c.outputs, opt)
		default:
			c.passed = append(c.passed, opt)
		}
	}
	if c.safety == askDescriptor {
		c.safety = describedSafety(c.service, c.method)
	}
}

func (c *call) pipelineOptions() (opts [2]seawall.CallOption) {
	opts[0] = seawall.WithTimeout(c.timeout)
	if c.safety == atMostOnce {
		opts[1] = seawall.AtMostOnce()
	}
	return opts
}

// outgoing returns the context for the next attempt.
func (c *call) outgoing(ctx context.Context) context.Context {
	return numbered(ctx, c.attempts.Add(1)-1)
}

// A leg is what gRPC reports of one attempt.
type leg struct {
	header, trailer metadata.MD
	peer            peer.Peer
	finished        atomic.Bool
	room            [6]grpc.CallOption // Spares the usual call an allocation.
}

// options returns the options for the attempt l. onFinish must set l.finished.
func (c *call) options(l *leg, onFinish func(error)) []grpc.CallOption {
	opts := append(l.room[:0], c.passed...)
	if len(c.outputs) > 0 {
		opts = append(opts, grpc.Header(&l.header))
	}
	return slices.Clip(append(opts, grpc.Trailer(&l.trailer), grpc.Peer(&l.peer), grpc.OnFinish(onFinish)))
}

// unsent reports whether the attempt provably never had a stream. No status
// code proves that. An empty peer does, but only if gRPC got our options, which
// an interceptor further in could have dropped.
func (l *leg) unsent() bool { return l.finished.Load() && l.peer.Addr == nil && l.trailer == nil }

// judged returns the error of the attempt l with its marks.
func (c *call) judged(ctx context.Context, l *leg, err error) error {
	err = explained(ctx, err)
	st := statusOf(err)
	err = &attemptError{err, st, c.fullMethod, l}
	switch {
	case l.unsent() && oauth.IsRefusedGrant(st.Message()):
		return policy.Unsent(policy.Ignore(err))
	case l.unsent() && st.Code() == codes.Unauthenticated: // Our own credentials failed, so this is no answer.
		return policy.Unsent(policy.NoRetry(err))
	case l.unsent():
		return policy.Unsent(c.classified(err))
	case c.safety == atMostOnce:
		err = policy.NoRetry(err)
	}
	// Permanent stays outermost: an answer is one, whatever else was shed.
	return c.classified(marked(withRetryInfo(err, st), l.trailer))
}

// report gives the caller's options the outcome. l is nil if no attempt ran.
func (c *call) report(l *leg, err error) {
	for _, opt := range c.outputs {
		if l == nil || l.unsent() {
			break
		}
		switch o := opt.(type) {
		case grpc.HeaderCallOption:
			*o.HeaderAddr = l.header
		case grpc.TrailerCallOption:
			*o.TrailerAddr = l.trailer
		case grpc.PeerCallOption:
			*o.PeerAddr = l.peer
		}
	}
	for _, opt := range c.outputs {
		if o, ok := opt.(grpc.OnFinishCallOption); ok {
			o.OnFinish(err)
		}
	}
}
