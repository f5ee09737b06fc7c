package seawallsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

func newPipeline(t require.TestingT, cfg seawall.Config) *seawall.Pipeline {
	p, err := seawall.New("orders", cfg)
	require.NoError(t, err)
	return p
}

func insert(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "INSERT")
	return err
}

func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

func assertCounts(t *testing.T, db *database, wantRows, wantBegun int) {
	t.Helper()
	synctest.Wait()
	rows, begun, open := db.counts()
	assert.Equal(t, wantRows, rows, "rows")
	assert.Equal(t, wantBegun, begun, "transactions")
	assert.Zero(t, open, "open transactions")
}

var lostReply = fault{at: "commit", err: driver.ErrBadConn, applied: true}

func TestWhatWasRolledBackIsRetried(t *testing.T) {
	for name, f := range map[string]fault{
		"a conflict in a statement":      {at: "exec", err: stateError("40P01")},
		"a conflict at the commit":       {at: "commit", err: stateError("40001")},
		"a MySQL conflict at the commit": {at: "commit", err: mysqlError(1213, "40001")},
		"a connection lost before it":    {at: "exec", err: io.ErrUnexpectedEOF},
	} {
		inBubble(t, name, func(t *testing.T) {
			db := newDatabase(t, f, f)
			require.NoError(t, seawallsql.Tx(t.Context(), newPipeline(t, seawallsql.Defaults()), db, nil, insert))
			assertCounts(t, db, 1, 3)
		})
	}
}

func TestConflictsOpenNoBreakerAndEmptyNoBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPipeline(t, seawall.Defaults())
		db := newDatabase(t, slices.Repeat([]fault{{at: "commit", err: stateError("40001")}}, 300)...)
		for range 100 {
			require.ErrorIs(t, seawallsql.Tx(t.Context(), p, db, nil, insert), stateError("40001"))
		}
		assertCounts(t, db, 0, 300)
		assert.Equal(t, breaker.Closed, p.Snapshot().Breaker.State)
	})
}

func TestAnErrorThatWouldComeAgainIsTriedOnce(t *testing.T) {
	errBroke := errors.New("not enough money")
	for name, c := range map[string]struct {
		fault fault
		fn    func(context.Context, *sql.Tx) error
	}{
		"RAISE":                 {fault{at: "exec", err: stateError("P0001")}, insert},
		"a deferred constraint": {fault{at: "commit", err: stateError("23503")}, insert},
		"the function's own":    {fn: func(context.Context, *sql.Tx) error { return errBroke }},
		"a bad argument": {fn: func(ctx context.Context, tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT", make(chan int))
			return err
		}},
	} {
		inBubble(t, name, func(t *testing.T) {
			p, db := newPipeline(t, seawall.Defaults()), newDatabase(t, slices.Repeat([]fault{c.fault}, 50)...)
			for range 50 {
				err := seawallsql.Tx(t.Context(), p, db, nil, c.fn)
				require.Error(t, err)
				require.NotErrorIs(t, err, seawallsql.ErrCommitUnknown)
			}
			assertCounts(t, db, 0, 50)
		})
	}
}

func TestACommitWithNoAnswerIsNeverRepeated(t *testing.T) {
	for _, cause := range []error{
		driver.ErrBadConn, io.EOF, errors.New("a new driver's error"), stateError("57P01"), stateError("40003"),
		mysqlError(1180, "HY000"), mysqlError(9999, "HY000"),
	} {
		inBubble(t, cause.Error(), func(t *testing.T) {
			p, db := newPipeline(t, seawallsql.Defaults()), newDatabase(t, fault{at: "commit", err: cause, applied: true})
			result, err := seawallsql.Exec(t.Context(), p, db, "INSERT")
			assert.Nil(t, result)
			require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
			require.ErrorIs(t, err, cause)
			assertCounts(t, db, 1, 1)
			assert.EqualValues(t, 1, p.Snapshot().Calls[policy.Failed])
		})
	}
	inBubble(t, "a Classify that drops the mark", func(t *testing.T) {
		cfg := seawallsql.Defaults()
		cfg.Classify = func(err error) error { return errors.New(err.Error()) }
		db := newDatabase(t, lostReply)
		require.ErrorIs(t, seawallsql.Tx(t.Context(), newPipeline(t, cfg), db, nil, insert), seawallsql.ErrCommitUnknown)
		assertCounts(t, db, 1, 1)
	})
	inBubble(t, "a function that commits by itself", func(t *testing.T) {
		db := newDatabase(t, lostReply)
		for range 2 {
			err := seawallsql.Tx(t.Context(), newPipeline(t, seawallsql.Defaults()), db, nil, func(ctx context.Context, tx *sql.Tx) error {
				return errors.Join(insert(ctx, tx), tx.Commit())
			})
			require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
		}
		assertCounts(t, db, 2, 2)
	})
}

func TestACommitWithNoAnswerReachesNoFallback(t *testing.T) {
	type write = func(context.Context) (sql.Result, error)
	writeTo := func(t *testing.T, db *database) write {
		p := newPipeline(t, seawallsql.Defaults())
		return func(ctx context.Context) (sql.Result, error) { return seawallsql.Exec(ctx, p, db, "INSERT") }
	}
	for name, fallbackTo := range map[string]func(*testing.T, write) fallback.Fallback[sql.Result]{
		"Failover": func(t *testing.T, w write) fallback.Fallback[sql.Result] {
			return seawall.Failover(newPipeline(t, seawall.Defaults()), w)
		},
		"Func": func(_ *testing.T, w write) fallback.Fallback[sql.Result] {
			return fallback.Func(func(ctx context.Context, _ error) (sql.Result, error) { return w(ctx) })
		},
	} {
		inBubble(t, name, func(t *testing.T) {
			primary, spare := newDatabase(t, lostReply), newDatabase(t)
			_, err := seawall.DoOr(t.Context(), newPipeline(t, seawall.Defaults()), writeTo(t, primary), fallbackTo(t, writeTo(t, spare)))
			require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
			assertCounts(t, primary, 1, 1)
			assertCounts(t, spare, 0, 0)
		})
		inBubble(t, name+" in a Chain", func(t *testing.T) {
			down := newDatabase(t, slices.Repeat([]fault{{at: "begin", err: stateError("57P03")}}, 100)...)
			second, third := newDatabase(t, lostReply), newDatabase(t)
			_, err := fallback.Do(t.Context(), writeTo(t, down), fallback.Chain(fallbackTo(t, writeTo(t, second)), fallbackTo(t, writeTo(t, third))))
			require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
			assertCounts(t, second, 1, 1)
			assertCounts(t, third, 0, 0)
		})
	}
}

func TestTimeoutsAndCancellation(t *testing.T) {
	slowCommit := func(t *testing.T, takes, cancelAfter time.Duration) (took time.Duration, err error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer time.AfterFunc(cancelAfter, cancel).Stop()
		db, start := newDatabase(t, fault{at: "commit", takes: takes}), time.Now()
		err = seawallsql.Tx(ctx, newPipeline(t, seawallsql.Defaults()), db, nil, insert)
		took = time.Since(start)
		time.Sleep(takes)
		assertCounts(t, db, 1, 1)
		return took, err
	}
	inBubble(t, "a silent commit ends at the timeout", func(t *testing.T) {
		took, err := slowCommit(t, time.Minute, time.Hour)
		require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
		assert.Equal(t, 10*time.Second, took)
	})
	inBubble(t, "a commit in flight outlives a cancellation", func(t *testing.T) {
		_, err := slowCommit(t, 100*time.Millisecond, time.Millisecond)
		require.NoError(t, err)
	})
	inBubble(t, "but only by a second", func(t *testing.T) {
		took, err := slowCommit(t, time.Minute, time.Second)
		require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
		assert.Equal(t, 2*time.Second, took)
	})
	inBubble(t, "a cancellation before the commit rolls back", func(t *testing.T) {
		ctx, cancel := context.WithCancel(t.Context())
		db := newDatabase(t)
		err := seawallsql.Tx(ctx, newPipeline(t, seawallsql.Defaults()), db, nil, func(ctx context.Context, tx *sql.Tx) error {
			defer cancel()
			return insert(ctx, tx)
		})
		require.ErrorIs(t, err, context.Canceled)
		require.NotErrorIs(t, err, seawallsql.ErrCommitUnknown)
		assertCounts(t, db, 0, 1)
	})
	inBubble(t, "a timeout before the commit is retried", func(t *testing.T) {
		db, delay := newDatabase(t), 11*time.Second
		require.NoError(t, seawallsql.Tx(t.Context(), newPipeline(t, seawallsql.Defaults()), db, nil, func(_ context.Context, tx *sql.Tx) error {
			time.Sleep(delay)
			delay = time.Millisecond
			_, err := tx.Exec("INSERT")
			return err
		}))
		assertCounts(t, db, 1, 2)
	})
}

func TestAPanicRollsBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db := newDatabase(t)
		assert.PanicsWithValue(t, "boom", func() {
			_ = seawallsql.Tx(t.Context(), newPipeline(t, seawallsql.Defaults()), db, nil, func(ctx context.Context, tx *sql.Tx) error {
				require.NoError(t, insert(ctx, tx))
				panic("boom")
			})
		})
		assertCounts(t, db, 0, 1)
	})
}

func TestBadArgumentsAreNamed(t *testing.T) {
	p, db := newPipeline(t, seawallsql.Defaults()), newDatabase(t)
	assert.ErrorContains(t, seawallsql.Tx(t.Context(), p, nil, nil, insert), "database is nil")
	assert.ErrorContains(t, seawallsql.Tx(t.Context(), p, (*sql.DB)(nil), nil, insert), "database is nil")
	assert.ErrorContains(t, seawallsql.Tx(t.Context(), p, db, nil, nil), "function is nil")
	assert.ErrorContains(t, seawallsql.Tx(t.Context(), nil, db, nil, insert), "Pipeline is nil")
}

func TestTheErrorAlwaysTellsWhatWasWritten(t *testing.T) {
	faults := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) fault {
		f := fault{at: rapid.SampledFrom([]string{"begin", "exec", "commit"}).Draw(t, "at")}
		if rapid.Bool().Draw(t, "answered") {
			f.err = rapid.SampledFrom([]error{stateError("40001"), stateError("23505"), mysqlError(1205, "HY000")}).Draw(t, "answer")
		} else {
			f.err = rapid.SampledFrom([]error{driver.ErrBadConn, io.EOF, stateError("57P01"), errors.New("odd")}).Draw(t, "failure")
			f.applied = rapid.Bool().Draw(t, "applied")
		}
		return f
	}), 0, 30)
	rapid.Check(t, func(rt *rapid.T) {
		script := faults.Draw(rt, "faults")
		var err error
		var rows, open int
		synctest.Test(t, func(t *testing.T) {
			db := newDatabase(t, script...)
			_, err = seawallsql.Exec(t.Context(), newPipeline(t, seawallsql.Defaults()), db, "INSERT")
			rows, _, open = db.counts()
		})
		require.Zero(rt, open)
		switch {
		case err == nil:
			require.Equal(rt, 1, rows)
		case errors.Is(err, seawallsql.ErrCommitUnknown):
			require.LessOrEqual(rt, rows, 1)
		default:
			require.Zero(rt, rows)
		}
	})
}

func TestACommitTellsThePipelinesAroundIt(t *testing.T) {
	for name, c := range map[string]struct {
		txOpts *sql.TxOptions
		faults []fault
		begun  int
	}{
		"a commit is not repeated":           {begun: 1},
		"a read-only transaction is":         {txOpts: &sql.TxOptions{ReadOnly: true}, begun: 3},
		"even if its commit's reply is lost": {txOpts: &sql.TxOptions{ReadOnly: true}, faults: []fault{lostReply}, begun: 4},
		"a refused commit is no write":       {faults: []fault{{at: "commit", err: stateError("23503")}}, begun: 2},
	} {
		inBubble(t, name, func(t *testing.T) {
			db, p := newDatabase(t, c.faults...), newPipeline(t, seawallsql.Defaults())
			require.ErrorIs(t, newPipeline(t, seawall.Defaults()).Run(t.Context(), func(ctx context.Context) error {
				_ = seawallsql.Tx(ctx, p, db, c.txOpts, func(context.Context, *sql.Tx) error { return nil })
				return io.EOF
			}), io.EOF)
			assertCounts(t, db, 0, c.begun)
		})
	}
}

func TestHedgedTransactionsCommitOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		db, p := newDatabase(t, fault{at: "commit", takes: time.Second}), newPipeline(t, seawallsql.Defaults())
		hedger, err := hedge.New(hedge.Config{Delay: time.Millisecond})
		require.NoError(t, err)
		_, err = hedge.Do(t.Context(), hedger, func(ctx context.Context) (sql.Result, error) {
			time.Sleep(10 * time.Millisecond)
			return seawallsql.Exec(ctx, p, db, "INSERT")
		})
		require.NoError(t, err)
		assertCounts(t, db, 1, 2)
	})
}
