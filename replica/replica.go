// Package replica spreads calls over the instances of a dependency, and keeps
// them away from one that is dead, hung or slow.
//
// Give a [Set] to seawall.DoOn, beside the dependency's Pipeline. Members take
// turns, and lose a turn to one with fewer attempts in flight. A retry or a hedge
// goes to another member. One that keeps failing is left out, probed, and brought
// back by degrees. [FollowDNS] and [Follow] keep the members up to date.
package replica

import (
	"errors"
	"fmt"
	"net"
	"reflect"
	"time"

	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/rules/balance"
)

const mostMembers = 10_000

// Config holds a Set's settings. The zero Config needs no tuning.
type Config struct {
	// Breaker is the settings of each member's own breaker, whose Name is the
	// member's. It counts failures only while another member is well.
	Breaker breaker.Config
	// Interval is the time between the lookups of [Follow] and [FollowDNS]. While a
	// member fails, or there is none, it is a fifth of this. The default is 5 s.
	Interval time.Duration
	// Resolver makes the lookups of [FollowDNS]. The default is [net.DefaultResolver].
	Resolver *net.Resolver
}

// Validate returns a [policy.ConfigError] for each bad setting.
func (c Config) Validate() error {
	var p check.Problems
	p.Include(c.Breaker.Validate())
	const always = "cannot be set, since a Set always avoids a failing member; remove it"
	if c.Breaker.Disabled {
		p.Add("Breaker.Disabled", always)
	}
	if c.Breaker.ObserveOnly {
		p.Add("Breaker.ObserveOnly", always)
	}
	if c.Interval != 0 && c.Interval < shortestInterval {
		p.Add("Interval", "is %v; use %v or more, or 0 for the default", c.Interval, shortestInterval)
	}
	return p.Err()
}

// A Set is the instances of one dependency, any of which can serve any call. A
// member is whatever you need to reach one: an address, a *sql.DB, a client. Make
// a Set with [NewSet], [Follow] or [FollowDNS], and share it. It is safe for
// concurrent use, and needs no closing.
type Set[M comparable] balance.Set

// NewSet returns a Set of 1 to 10,000 members, or an error that names the problem.
// A member that is listed twice counts once.
func NewSet[M comparable](members []M, cfg Config) (*Set[M], error) {
	values, err := distinct(members)
	if err = errors.Join(err, cfg.Validate()); err != nil {
		return nil, err
	}
	s := balance.New(cfg.Breaker)
	s.Update(values)
	return (*Set[M])(s), nil
}

// Update replaces the members while calls run. Those that stay keep their state,
// and attempts on one that leaves go on to their end. After an error nothing has
// changed, so an empty answer from service discovery leaves the old members in use.
func (s *Set[M]) Update(members []M) error {
	values, err := distinct(members)
	if err == nil {
		s.made().Update(values)
	}
	return err
}

func (s *Set[M]) made() *balance.Set {
	if !(*balance.Set)(s).IsMade() {
		panic(check.NotMade("Set", "replica.NewSet"))
	}
	return (*balance.Set)(s)
}

func distinct[M comparable](members []M) (values []any, _ error) {
	if len(members) == 0 || len(members) > mostMembers {
		return nil, fmt.Errorf("replica: there are %d members; give 1 to %d", len(members), mostMembers)
	}
	seen := make(map[M]bool, len(members))
	for i, member := range members {
		if v := reflect.ValueOf(member); !v.IsValid() || v.Kind() == reflect.Pointer && v.IsNil() {
			return nil, fmt.Errorf("replica: members[%d] is nil; leave it out", i)
		} else if !v.Comparable() {
			return nil, fmt.Errorf("replica: members[%d] is a %T, which cannot be compared; give a pointer to it", i, member)
		}
		if !seen[member] {
			seen[member], values = true, append(values, member)
		}
	}
	return values, nil
}
