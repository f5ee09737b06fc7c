package seawallgrpc

import (
	"strings"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/timeout"
)

// An Option changes how calls are treated. Give it to an interceptor for every
// method, to [For] for some, or to one call as a [grpc.CallOption]. The most
// specific wins: the call, then the method, the service, and the interceptor.
type Option struct {
	grpc.EmptyCallOption
	scope  string // Empty for every method.
	change func(*settings)
}

// For applies opts to one method, named as in "/shop.Billing/Charge", or to
// every method of a service, named as in "shop.Billing".
func For(name string, opts ...Option) Option {
	scope := strings.Trim(name, "/")
	if scope == "" {
		return Option{}
	}
	return Option{scope: scope, change: func(s *settings) { s.apply(opts) }}
}

// Idempotent says that a client's call is safe to send twice, even at once. By
// default only the methods whose descriptor has an idempotency_level are resent.
func Idempotent() Option { return Option{change: func(s *settings) { s.safety = safeToRace }} }

// AtMostOnce says that a client's call must not be repeated once it may have
// reached the server, whatever its descriptor says.
func AtMostOnce() Option { return Option{change: func(s *settings) { s.safety = atMostOnce }} }

// Hedged lets a client race a second attempt against a slow one, as the
// Pipeline's Config.Hedge describes. It applies only to unary calls of protobuf
// messages that are NO_SIDE_EFFECTS or marked [Idempotent]. By default nothing
// is hedged.
func Hedged() Option { return Option{change: func(s *settings) { s.hedged = true }} }

// Exempt lets calls bypass the Pipeline. A server's health checks do by default.
func Exempt() Option { return Option{change: func(s *settings) { s.exempt = true }} }

// WithPipeline sends calls through p instead of the interceptor's Pipeline,
// even those that were exempt.
func WithPipeline(p *seawall.Pipeline) Option {
	return Option{change: func(s *settings) { s.pipeline, s.exempt = p, false }}
}

// WithTimeout replaces each of the Pipeline's timeouts that cfg sets; see
// [seawall.WithTimeout].
func WithTimeout(cfg timeout.Config) Option {
	return Option{change: func(s *settings) { s.timeout = cfg }}
}

// WithStallTimeout ends a client's stream with DeadlineExceeded when, after it
// has begun, one send or receive blocks for d. The default, and the meaning of
// zero or less, is no limit, since a quiet stream may be a healthy one.
func WithStallTimeout(d time.Duration) Option {
	return Option{change: func(s *settings) { s.stall = d }}
}

// WithClassifier replaces [Classify]. classify returns the error that it is
// given, with the marks of package policy that apply. It cannot cause a call
// to be repeated that is not safe to repeat.
func WithClassifier(classify func(error) error) Option {
	return Option{change: func(s *settings) { s.classify = classify }}
}

type safety uint8

const (
	askDescriptor safety = iota
	atMostOnce
	// A write that is safe to repeat may not be safe to race: the second copy
	// gets a quick NotFound or AlreadyExists, which would win.
	safeToRepeat
	safeToRace
	onlyReads
)

// settings are what the Options come to for one call.
type settings struct {
	service, method string
	pipeline        *seawall.Pipeline
	classify        func(error) error
	timeout         timeout.Config
	stall           time.Duration
	safety          safety
	hedged, exempt  bool
}

func (s *settings) start(p *seawall.Pipeline, fullMethod string) {
	s.pipeline = p
	s.service, s.method, _ = strings.Cut(strings.TrimPrefix(fullMethod, "/"), "/")
}

// apply goes from the general to the particular, so that the order in which
// Options were written cannot undo an AtMostOnce for one method.
func (s *settings) apply(opts []Option) {
	for reach := everyMethod; reach <= oneMethod; reach++ {
		for _, o := range opts {
			if s.reachOf(o) == reach {
				o.change(s)
			}
		}
	}
}

type reach uint8

const (
	otherMethods reach = iota
	everyMethod
	oneService
	oneMethod
)

func (s *settings) reachOf(o Option) reach {
	rest, inService := strings.CutPrefix(o.scope, s.service)
	switch {
	case o.change == nil:
		return otherMethods
	case o.scope == "":
		return everyMethod
	case !inService:
		return otherMethods
	case rest == "":
		return oneService
	case (rest[0] == '/' || rest[0] == '.') && rest[1:] == s.method: // Protobuf spells it with a dot.
		return oneMethod
	}
	return otherMethods
}

func describedSafety(serviceName, methodName string) safety {
	found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(serviceName))
	service, ok := found.(protoreflect.ServiceDescriptor)
	if !ok {
		return atMostOnce
	}
	method := service.Methods().ByName(protoreflect.Name(methodName))
	if method == nil {
		return atMostOnce
	}
	options, _ := method.Options().(*descriptorpb.MethodOptions)
	switch options.GetIdempotencyLevel() {
	case descriptorpb.MethodOptions_NO_SIDE_EFFECTS:
		return onlyReads
	case descriptorpb.MethodOptions_IDEMPOTENT:
		return safeToRepeat
	}
	return atMostOnce
}

func (s *settings) classified(err error) error {
	if s.classify == nil {
		return Classify(err)
	}
	if marked := s.classify(err); marked != nil {
		return marked
	}
	return err
}
