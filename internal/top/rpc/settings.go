package rpc

import (
	"slices"
	"strings"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/timeout"
)

// Safety is how freely a call may be sent more than once.
type Safety uint8

// The levels of Safety, from the least.
const (
	AskSchema Safety = iota
	AtMostOnce
	// SafeToRepeat is for a write that may not be safe to race: the second copy
	// gets a quick NotFound or AlreadyExists, which would win.
	SafeToRepeat
	SafeToRace
	OnlyReads
)

// SafetyOf reads an idempotency_level, which both libraries number as protobuf does.
func SafetyOf[Level ~int | ~int32](level Level) Safety {
	const noSideEffects, idempotent = 1, 2
	switch level {
	case noSideEffects:
		return OnlyReads
	case idempotent:
		return SafeToRepeat
	}
	return AtMostOnce
}

// Settings are what the Options come to for one call.
type Settings struct {
	Library        Library
	FullMethod     string // As in "/shop.Billing/Charge".
	Pipeline       *seawall.Pipeline
	Classify       func(error) error
	Timeout        timeout.Config
	Stall          time.Duration
	Safety         Safety
	Hedged, Exempt bool
}

// An Option changes Settings. The zero Option changes nothing.
type Option struct {
	scope  string // Empty for every method.
	change func(*Settings)
}

// Set returns an Option for every method.
func Set(change func(*Settings)) Option { return Option{change: change} }

// For applies opts to one method, or to every method of one service.
func For(name string, opts []Option) Option {
	scope := strings.Trim(name, "/")
	if scope == "" {
		return Option{}
	}
	return Option{scope, func(s *Settings) { s.Apply(opts...) }}
}

// ForServer puts a server's defaults before opts.
func ForServer(opts []Option) []Option {
	return append([]Option{{"grpc.health.v1.Health", func(s *Settings) { s.Exempt = true }}}, opts...)
}

// Apply goes from the general to the particular, so that the order in which
// Options were written cannot undo an AtMostOnce for one method.
func (s *Settings) Apply(opts ...Option) {
	for reach := everyMethod; reach <= oneMethod; reach++ {
		for _, o := range opts {
			if o.reachIn(s.FullMethod) == reach {
				o.change(s)
			}
		}
	}
}

// With is Apply for Settings on the stack. They stay there if no Option applies, as in most calls.
func (s Settings) With(opts []Option) Settings {
	if !slices.ContainsFunc(opts, func(o Option) bool { return o.reachIn(s.FullMethod) != otherMethods }) {
		return s
	}
	changed := new(s)
	changed.Apply(opts...)
	return *changed
}

type reach uint8

const (
	otherMethods reach = iota
	everyMethod
	oneService
	oneMethod
)

func (o Option) reachIn(fullMethod string) reach {
	service, method, _ := strings.Cut(strings.TrimPrefix(fullMethod, "/"), "/")
	rest, inService := strings.CutPrefix(o.scope, service)
	switch {
	case o.change == nil:
		return otherMethods
	case o.scope == "":
		return everyMethod
	case !inService:
		return otherMethods
	case rest == "":
		return oneService
	case (rest[0] == '/' || rest[0] == '.') && rest[1:] == method: // Protobuf spells it with a dot.
		return oneMethod
	}
	return otherMethods
}

func (s *Settings) classified(err error, status Status) error {
	if s.Classify == nil {
		return status.Classify(err)
	}
	if marked := s.Classify(err); marked != nil {
		return marked
	}
	return err
}
