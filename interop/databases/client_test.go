//go:build unix

package databases_test

import (
	"context"
	"database/sql"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/seawallsql"
)

// A session is a transaction of any driver.
type session struct {
	exec   func(query string, args ...any) error
	scan   func(query string, into any) error
	commit func() error
}

// A client runs a serializable transaction through a Pipeline.
type client func(context.Context, *seawall.Pipeline, func(session) error) error

func newClient(t *testing.T, driver, dsn string) client {
	if driver == "native pgx" {
		return newNativeClient(t, dsn, pgx.Serializable)
	}
	db := openDB(t, driver, dsn)
	return func(ctx context.Context, p *seawall.Pipeline, fn func(session) error) error {
		return seawallsql.Tx(ctx, p, db, &sql.TxOptions{Isolation: sql.LevelSerializable}, func(ctx context.Context, tx *sql.Tx) error {
			return fn(session{
				exec:   func(query string, args ...any) error { _, err := tx.ExecContext(ctx, query, args...); return err },
				scan:   func(query string, into any) error { return tx.QueryRowContext(ctx, query).Scan(into) },
				commit: tx.Commit,
			})
		})
	}
}

func newNativeClient(t *testing.T, dsn string, level pgx.TxIsoLevel) client {
	pool, err := pgxpool.New(t.Context(), dsn+"&pool_max_conns=16")
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	begin := func(ctx context.Context) (pgx.Tx, error) {
		return pool.BeginTx(ctx, pgx.TxOptions{IsoLevel: level})
	}
	return func(ctx context.Context, p *seawall.Pipeline, fn func(session) error) error {
		return seawallsql.NativeTx(ctx, p, begin, func(ctx context.Context, tx pgx.Tx) error {
			return fn(session{
				exec:   func(query string, args ...any) error { _, err := tx.Exec(ctx, query, args...); return err },
				scan:   func(query string, into any) error { return tx.QueryRow(ctx, query).Scan(into) },
				commit: func() error { return tx.Commit(ctx) },
			})
		})
	}
}

func newPipeline(t *testing.T, cfg seawall.Config) *seawall.Pipeline {
	p, err := seawall.New("db", cfg)
	require.NoError(t, err)
	return p
}

// docs/sql.md shows this.
func credit(ctx context.Context, orders *seawall.Pipeline, pool *pgxpool.Pool, user string, cents int) error {
	return seawallsql.NativeTx(ctx, orders, pool.Begin, func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, "UPDATE balances SET cents = cents + $1 WHERE owner = $2", cents, user)
		return err
	})
}
