//go:build unix

package databases_test

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

var transfers = flag.Int("transfers", 600, "how many transfers each driver makes")

const accounts = 20

type transfer struct {
	id, from, to, cents int
	err                 error
}

// run writes balances that it has read, so that a lost conflict would lose money.
// The ledger has no key, so that a transfer which ran twice would show.
func (tr *transfer) run(s session) error {
	for _, change := range [][2]int{{tr.from, -tr.cents}, {tr.to, tr.cents}} {
		var cents int
		if err := s.scan(fmt.Sprintf("SELECT cents FROM accounts WHERE id = %d", change[0]), &cents); err != nil {
			return err
		}
		if err := s.exec(fmt.Sprintf("UPDATE accounts SET cents = %d WHERE id = %d", cents+change[1], change[0])); err != nil {
			return err
		}
	}
	return s.exec(fmt.Sprintf("INSERT INTO ledger VALUES (%d)", tr.id))
}

func conserveMoney(t *testing.T, r rig) {
	r.exec(t, "DROP TABLE IF EXISTS accounts, ledger", "CREATE TABLE accounts (id INT PRIMARY KEY, cents INT)", "CREATE TABLE ledger (id INT)")
	for id := range accounts {
		r.exec(t, fmt.Sprintf("INSERT INTO accounts VALUES (%d, 0)", id))
	}
	all, random := make([]transfer, *transfers), rand.New(rand.NewPCG(1, 2))
	for i := range all {
		all[i] = transfer{id: i, from: random.IntN(accounts), to: random.IntN(accounts), cents: 1 + random.IntN(1000)}
	}

	p := newPipeline(t, seawallsql.Defaults())
	ctx := policy.WithWaiting(t.Context()) // Or the restart would fail most transfers before they met a fault.
	var next atomic.Int64
	var wg sync.WaitGroup
	defer wg.Wait()
	for range writers {
		wg.Go(func() {
			for i := int(next.Add(1) - 1); i < len(all); i = int(next.Add(1) - 1) {
				switch i % 200 {
				case 50:
					r.proxy.loseReplies.Add(1)
				case 150:
					r.proxy.loseCommits.Add(1)
				}
				all[i].err = r.tx(ctx, p, all[i].run)
			}
		})
	}
	for tenth := 1; tenth < 10; tenth++ {
		for int(next.Load()) < len(all)*tenth/10 {
			time.Sleep(time.Millisecond)
		}
		if tenth == 5 {
			r.crash()
			r.start(t)
		} else {
			r.killSessions(t)
		}
	}
	wg.Wait()

	applied, balances := make([]int, len(all)), make([]int, accounts)
	for _, id := range r.numbers(t, "SELECT id FROM ledger") {
		applied[id]++
		balances[all[id].from] -= all[id].cents
		balances[all[id].to] += all[id].cents
	}
	assert.Equal(t, balances, r.numbers(t, "SELECT cents FROM accounts ORDER BY id"))
	var committed, unknown, unknownApplied, failed int
	for i, tr := range all {
		switch {
		case tr.err == nil:
			committed++
			require.Equal(t, 1, applied[i])
		case errors.Is(tr.err, seawallsql.ErrCommitUnknown):
			unknown++
			unknownApplied += applied[i]
			require.LessOrEqual(t, applied[i], 1, tr.err)
		default:
			failed++
			require.Zero(t, applied[i], tr.err)
			require.NotEqual(t, policy.Ignored, policy.Judge(ctx, tr.err).Outcome, "Classify does not know: %v", tr.err)
		}
	}
	t.Logf("%d committed, %d unknown (%d of them applied), %d failed; %d conflicts",
		committed, unknown, unknownApplied, failed, p.Snapshot().Attempts[policy.Conflicted])
	assert.Positive(t, unknown)
	assert.GreaterOrEqual(t, committed+unknown, len(all)*99/100)
}
