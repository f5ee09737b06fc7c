//go:build unix

package databases_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
	"github.com/seawall-go/seawall/timeout"
)

const writers = 8

// A rig is one driver, connected to a server through a proxy.
type rig struct {
	*server
	proxy  *proxy
	driver string
	tx     client
}

type test struct {
	name string
	run  func(*testing.T, rig)
}

var everywhere = []test{
	{"writers who contend for one row nearly all commit", contendForOneRow},
	{"an error that would come again is tried once", tryOnce},
	{"a lost commit reply leaves one row", loseCommitReply},
	{"a killed session is retried", killSession},
	{"a function that commits by itself is not repeated", commitInFunction},
	{"the end of a user's own input is not a lost connection", meetOwnEOF},
	{"a write in a read-only transaction is tried once", writeInReadOnlyTx},
	{"money is conserved", conserveMoney},
}

var postgresDrivers = []string{"pgx", "postgres", "native pgx"}

func TestPostgreSQL(t *testing.T) {
	s := startPostgres(t)
	runTests(t, s, postgresDrivers, append(everywhere,
		test{"a conflict at the commit is retried", conflictAtCommit},
		test{"a commit that rolls back is not unknown", rollBackAtCommit},
		test{"a server that accepts no writes yet is retried", waitForPromotion},
		test{"a statement that times out is a timeout", timeOut},
		test{"a statement whose table changed is prepared again", changeResultType},
		test{"a database that accepts no connections is a failure", meetClosedDatabase},
		test{"every error code has its meaning", raiseEveryCode},
	))
	t.Run("a retry leaves a read-only session", func(t *testing.T) { failOverPostgres(t, s) })
	t.Run("PgBouncer", func(t *testing.T) { throughPgBouncer(t, s) })
	t.Run("a connection that pgx has closed is a failure", func(t *testing.T) { useClosedConn(t, s) })
	t.Run("a wrong number of arguments is an answer", func(t *testing.T) { bindTooFew(t, s) })
	t.Run("the manual's example for pgx", func(t *testing.T) {
		s.exec(t, "CREATE TABLE balances AS SELECT 'ann' AS owner, 1 AS cents")
		pool, err := pgxpool.New(t.Context(), s.dsn(s.addr))
		require.NoError(t, err)
		defer pool.Close()
		require.NoError(t, credit(t.Context(), newPipeline(t, seawallsql.Defaults()), pool, "ann", 2))
		assert.Equal(t, []int{3}, s.numbers(t, "SELECT cents FROM balances"))
	})
}

func TestMariaDB(t *testing.T) {
	runTests(t, startMariaDB(t), []string{"mysql"}, append(everywhere,
		test{"a retry leaves a read-only session", failOverMariaDB},
		test{"a statement that the server forbids is tried once", sendForbidden},
		test{"a connection that breaks during the login is a failure", breakLogin},
		test{"an error in place of the greeting is a failure", refuseGreeting},
	))
}

func runTests(t *testing.T, s *server, drivers []string, tests []test) {
	for _, driver := range drivers {
		for _, test := range tests {
			t.Run(driver+"/"+test.name, func(t *testing.T) {
				s.resetCounter(t)
				p := newProxy(t, s.addr)
				test.run(t, rig{s, p, driver, newClient(t, driver, s.dsn(p.addr))})
			})
		}
	}
}

const readCounter, addToCounter = "SELECT n FROM counter", "UPDATE counter SET n = n + 1"

func (s *server) resetCounter(t *testing.T) {
	s.exec(t, "DROP TABLE IF EXISTS counter", "CREATE TABLE counter (n INT)", "INSERT INTO counter VALUES (0)")
}

func increment(s session) error {
	var n int
	if err := s.scan(readCounter, &n); err != nil {
		return err
	}
	return s.exec(fmt.Sprintf("UPDATE counter SET n = %d", n+1))
}

func contendForOneRow(t *testing.T, r rig) {
	const each = 50
	cfg := seawallsql.Defaults()
	cfg.Breaker = seawall.Defaults().Breaker
	p := newPipeline(t, cfg)
	var committed atomic.Int32
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for range each {
				if r.tx(t.Context(), p, increment) == nil {
					committed.Add(1)
				}
				assert.NoError(t, r.tx(t.Context(), p, func(s session) error { return s.scan("SELECT 1", new(int)) }), "a reader")
			}
		})
	}
	wg.Wait()
	t.Logf("%d of %d committed, after %d conflicts", committed.Load(), writers*each, p.Snapshot().Attempts[policy.Conflicted])
	assert.GreaterOrEqual(t, int(committed.Load()), writers*each*99/100)
	assert.Equal(t, []int{int(committed.Load())}, r.numbers(t, readCounter))
	assert.Positive(t, p.Snapshot().Attempts[policy.Conflicted])
	assert.Zero(t, p.Snapshot().Attempts[policy.Failed])
}

func tryOnce(t *testing.T, r rig) {
	for name, fn := range map[string]func(session) error{
		"RAISE":    func(s session) error { return s.exec(r.raise) },
		"argument": func(s session) error { return s.exec("UPDATE counter SET n = "+r.placeholder(), make(chan int)) },
		"Scan":     func(s session) error { return s.scan("SELECT 'text'", new(int)) },
		"no rows":  func(s session) error { return s.scan(readCounter+" WHERE n < 0", new(int)) },
		"syntax":   func(s session) error { return s.exec("SELEC 1") },
	} {
		p := newPipeline(t, seawall.Defaults())
		require.Error(t, r.tx(t.Context(), p, fn), name)
		attempts := p.Snapshot().Attempts
		assert.EqualValues(t, 1, attempts[policy.Denied]+attempts[policy.Ignored], name)
		assert.Zero(t, p.Snapshot().Retries, name)
	}
}

func loseCommitReply(t *testing.T, r rig) {
	primary, spare := newPipeline(t, seawallsql.Defaults()), newPipeline(t, seawallsql.Defaults())
	write := func(ctx context.Context) (bool, error) { return true, r.tx(ctx, primary, increment) }
	r.proxy.loseReplies.Store(1)
	_, err := fallback.Do(t.Context(), write, seawall.Failover(spare, write))
	require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
	assert.Equal(t, []int{1}, r.numbers(t, readCounter))

	if r.driver != "native pgx" {
		r.proxy.loseReplies.Store(1)
		_, err = seawallsql.Exec(t.Context(), primary, openDB(t, r.driver, r.dsn(r.proxy.addr)), addToCounter)
		require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
		assert.Equal(t, []int{2}, r.numbers(t, readCounter))
	}
}

func killSession(t *testing.T, r rig) {
	attempts := 0
	require.NoError(t, r.tx(t.Context(), newPipeline(t, seawallsql.Defaults()), func(s session) error {
		err := s.exec(addToCounter)
		if attempts++; attempts == 1 {
			for len(r.numbers(t, r.listSessions)) > 0 {
				r.killSessions(t)
			}
			return s.exec(addToCounter)
		}
		return err
	}))
	assert.Equal(t, []int{1}, r.numbers(t, readCounter))
}

// Two transactions each read what the other writes, so the second to commit fails.
func conflictAtCommit(t *testing.T, r rig) {
	p := newPipeline(t, seawallsql.Defaults())
	readThenInsert := func(s session) error {
		return errors.Join(s.scan("SELECT count(*) FROM counter", new(int)), s.exec("INSERT INTO counter VALUES (1)"))
	}
	attempts := 0
	require.NoError(t, r.tx(t.Context(), p, func(s session) error {
		require.NoError(t, readThenInsert(s))
		if attempts++; attempts == 1 {
			require.NoError(t, r.tx(t.Context(), p, readThenInsert))
		}
		return nil
	}))
	assert.Equal(t, 2, attempts)
	assert.Equal(t, []int{0, 1, 1}, r.numbers(t, readCounter))
}

func rollBackAtCommit(t *testing.T, r rig) {
	r.exec(t, "ALTER TABLE counter ADD UNIQUE (n) DEFERRABLE INITIALLY DEFERRED")
	for name, fn := range map[string]func(session) error{
		"a deferred constraint":     func(s session) error { return s.exec("INSERT INTO counter VALUES (0)") },
		"an error that was dropped": func(s session) error { _ = s.exec(r.raise); return nil },
	} {
		err := r.tx(t.Context(), newPipeline(t, seawallsql.Defaults()), fn)
		assert.Equal(t, policy.Denied, policy.Judge(t.Context(), err).Outcome, "%s: %v", name, err)
	}
}

func waitForPromotion(t *testing.T, r rig) {
	tx := newClient(t, r.driver, r.dsn(r.addr)+"&target_session_attrs=read-write&default_transaction_read_only=on")
	cfg := seawallsql.Defaults()
	cfg.Retry.MaxAttempts = 2
	p := newPipeline(t, cfg)
	err := tx(t.Context(), p, increment)
	assert.EqualValues(t, 2, p.Snapshot().Attempts[policy.Failed], err)
}

func timeOut(t *testing.T, r rig) {
	cfg := seawallsql.Defaults()
	cfg.Timeout = &timeout.Config{Total: 200 * time.Millisecond}
	err := r.tx(t.Context(), newPipeline(t, cfg), func(s session) error { return s.exec("SELECT pg_sleep(60)") })
	require.ErrorIs(t, err, timeout.ErrExceeded)
	assert.Equal(t, policy.TimedOut, policy.Judge(t.Context(), err).Outcome)
}
