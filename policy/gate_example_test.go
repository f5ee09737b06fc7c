package policy_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

// lagGate keeps background work off a replica that has fallen behind.
type lagGate struct{ lagging atomic.Bool }

func (g *lagGate) Acquire(ctx context.Context) (policy.Permit, error) {
	if g.lagging.Load() && policy.PriorityOf(ctx) == policy.Background {
		return 0, errors.New("the replica is lagging")
	}
	return 0, nil
}

func (g *lagGate) Release(policy.Permit, policy.Result) {}

func ExampleGate() {
	gate := new(lagGate)
	replica, err := seawall.New("replica", seawall.Config{Gates: []policy.Gate{gate}})
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	query := func(context.Context) error { return nil }

	gate.lagging.Store(true)
	fmt.Println(replica.Run(ctx, query))
	err = replica.Run(policy.WithPriority(ctx, policy.Background), query)
	fmt.Println(err, policy.IsShed(err))
	// Output:
	// <nil>
	// seawall "replica": the replica is lagging true
}
