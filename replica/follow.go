package replica

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/clock"
	"github.com/seawall-go/seawall/internal/rules/balance"
)

const (
	defaultInterval, shortestInterval = 5 * time.Second, 10 * time.Millisecond
	// A failing member may have been replaced, so lookups are then this many times as frequent.
	lookupsWhileFailing = 5
	lookupTimeout       = 10 * time.Second
)

// FollowDNS is [Follow] for the IP addresses of a name, such as a Kubernetes headless
// service. The address is "name:port", and the members are "ip:port".
func FollowDNS(ctx context.Context, address string, cfg Config) (*Set[string], error) {
	name, digits, _ := net.SplitHostPort(address)
	port, err := strconv.ParseUint(digits, 10, 16)
	if name == "" || port == 0 || err != nil {
		return nil, errors.New(`replica: the address is not a name and a port; write it as "search.prod:443"`)
	}
	return Follow(ctx, func(ctx context.Context) (members []string, _ error) {
		ips, err := cmp.Or(cfg.Resolver, net.DefaultResolver).LookupNetIP(ctx, "ip", name)
		for _, ip := range ips {
			members = append(members, netip.AddrPortFrom(ip.Unmap(), uint16(port)).String())
		}
		slices.Sort(members) // Name servers rotate their answers, which would upset the turns.
		return members, err
	}, cfg)
}

// Follow returns a Set of the members that list returns. It calls list once before
// it returns, and then from one goroutine until ctx ends; see Config.Interval. list
// must honour its context, which ends after 10 s.
//
// A lookup that fails or finds nobody keeps the last members, and shows in
// [Snapshot]. Until one succeeds the Set is empty, and each attempt fails as unsent
// with the lookup's error. So a program can start before its dependency does.
func Follow[M comparable](ctx context.Context, list func(context.Context) ([]M, error), cfg Config) (*Set[M], error) {
	if err := errors.Join(check.Call(ctx, list == nil), cfg.Validate()); err != nil {
		return nil, err
	}
	state := balance.New(cfg.Breaker)
	s := (*Set[M])(state)
	lookUp := func() {
		ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
		defer cancel()
		members, err := list(ctx)
		if err == nil {
			err = s.Update(members)
		} else {
			err = fmt.Errorf("replica: looking up the members: %w", err)
		}
		state.SetLookupErr(err)
	}
	lookUp()
	go func() {
		step := cmp.Or(cfg.Interval, defaultInterval) / lookupsWhileFailing
		// The jitter parts the instances that started together.
		for n := 1; clock.Sleep(ctx, step-rand.N(step/10)); n++ {
			if n%lookupsWhileFailing == 0 || !state.AllAreWell() {
				lookUp()
			}
		}
	}()
	return s, nil
}
