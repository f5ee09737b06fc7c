package seawallconnect

import (
	"time"

	"connectrpc.com/connect"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/top/rpc"
	"github.com/seawall-go/seawall/timeout"
)

// An Option changes how calls are treated. Give it to an interceptor for every
// procedure, or to [For] for some. The most specific wins.
type Option struct{ option rpc.Option }

// For applies opts to one procedure, named as in "/shop.Billing/Charge", or to
// every procedure of a service, named as in "shop.Billing".
func For(name string, opts ...Option) Option { return Option{rpc.For(name, shared(opts))} }

// Idempotent says that a client's call is safe to send twice. By default only
// the procedures that have an idempotency level are resent.
func Idempotent() Option { return set(func(s *rpc.Settings) { s.Safety = rpc.SafeToRace }) }

// AtMostOnce says that a client's call must not be repeated once it may have
// reached the server, whatever its idempotency level.
func AtMostOnce() Option { return set(func(s *rpc.Settings) { s.Safety = rpc.AtMostOnce }) }

// Exempt lets calls bypass the Pipeline. A server's health checks do by default.
func Exempt() Option { return set(func(s *rpc.Settings) { s.Exempt = true }) }

// WithPipeline sends calls through p instead of the interceptor's Pipeline,
// even those that were exempt.
func WithPipeline(p *seawall.Pipeline) Option {
	return set(func(s *rpc.Settings) { s.Pipeline, s.Exempt = p, false })
}

// WithTimeout replaces each of the Pipeline's timeouts that cfg sets; see
// [seawall.WithTimeout].
func WithTimeout(cfg timeout.Config) Option { return set(func(s *rpc.Settings) { s.Timeout = cfg }) }

// WithStallTimeout ends a client's stream with DeadlineExceeded when, after it
// has begun, one send or receive blocks for d. The default, and the meaning of
// zero or less, is no limit, since a quiet stream may be a healthy one.
func WithStallTimeout(d time.Duration) Option { return set(func(s *rpc.Settings) { s.Stall = d }) }

// WithClassifier replaces [Classify]. classify returns the error that it is
// given, with the marks of package policy that apply. It cannot cause a call
// to be repeated that is not safe to repeat.
func WithClassifier(classify func(error) error) Option {
	return set(func(s *rpc.Settings) { s.Classify = classify })
}

func set(change func(*rpc.Settings)) Option { return Option{rpc.Set(change)} }

func shared(opts []Option) (inner []rpc.Option) {
	for _, o := range opts {
		inner = append(inner, o.option)
	}
	return inner
}

// An interceptor is what those of a client and of a server have in common.
type interceptor struct {
	pipeline *seawall.Pipeline
	opts     []rpc.Option
}

func (i *interceptor) settingsFor(spec connect.Spec) rpc.Settings {
	return rpc.Settings{Library: library{}, Pipeline: i.pipeline, FullMethod: spec.Procedure, Safety: rpc.SafetyOf(spec.IdempotencyLevel)}.With(i.opts)
}
