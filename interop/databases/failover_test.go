//go:build unix

package databases_test

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

// failOverPostgres fills a pool with sessions on a standby, and then sends new
// connections to the primary, as a DNS name does after a failover.
func failOverPostgres(t *testing.T, primary *server) {
	standby := startPostgres(t)
	standby.exec(t, "CREATE TABLE counter AS SELECT 0 AS n")
	standby.crash()
	require.NoError(t, os.WriteFile(filepath.Join(standby.dir, "data", "standby.signal"), nil, 0o644))
	standby.start(t)

	for _, driver := range []string{"pgx", "postgres"} {
		t.Run(driver, func(t *testing.T) {
			primary.resetCounter(t)
			name := newProxy(t, standby.addr)
			db := fullPool(t, driver, primary.dsn(name.addr))
			name.upstream.Store(&primary.addr)
			assertOneRetry(t, primary, db)
		})
		t.Run(driver+" under load", func(t *testing.T) {
			primary.resetCounter(t)
			name := newProxy(t, standby.addr)
			db := fullPool(t, driver, primary.dsn(name.addr))
			db.SetMaxOpenConns(writers / 2)
			name.upstream.Store(&primary.addr)
			p := newPipeline(t, seawallsql.Defaults())
			var wg sync.WaitGroup
			for range writers {
				wg.Go(func() {
					for range 10 {
						_, err := seawallsql.Exec(t.Context(), p, db, addToCounter)
						assert.NoError(t, err)
					}
				})
			}
			wg.Wait()
			assert.Equal(t, []int{10 * writers}, primary.numbers(t, readCounter))
		})
		t.Run(driver+" looks for a primary", func(t *testing.T) {
			assertMeans(t, isFailure, openDB(t, driver, standby.dsn(standby.addr)+"&target_session_attrs=primary").Ping())
		})
	}
	for name, connect := range map[string]func(t *testing.T, dsn string) client{
		"native pgx":        func(t *testing.T, dsn string) client { return newNativeClient(t, dsn, pgx.ReadCommitted) },
		"pgx, serializable": func(t *testing.T, dsn string) client { return newClient(t, "pgx", dsn) },
	} {
		t.Run(name, func(t *testing.T) {
			primary.resetCounter(t)
			name := newProxy(t, standby.addr)
			cfg := seawallsql.Defaults()
			cfg.Observer = func(_ context.Context, e policy.Event) {
				if e.Kind == policy.EventRetry {
					name.upstream.Store(&primary.addr)
				}
			}
			p := newPipeline(t, cfg)
			require.NoError(t, connect(t, primary.dsn(name.addr))(t.Context(), p, increment))
			assert.EqualValues(t, 1, p.Snapshot().Retries)
			assert.Equal(t, []int{1}, primary.numbers(t, readCounter))
		})
	}
}

func failOverMariaDB(t *testing.T, r rig) {
	old := startMariaDB(t)
	for _, s := range []*server{old, r.server} {
		s.resetCounter(t)
		s.exec(t, "CREATE USER app@'127.0.0.1'", "GRANT SELECT, UPDATE ON test.* TO app@'127.0.0.1'") // root ignores read_only.
	}
	old.exec(t, "SET GLOBAL read_only = ON")
	name := newProxy(t, old.addr)
	db := fullPool(t, "mysql", "app@tcp("+name.addr+")/test")
	name.upstream.Store(&r.addr)
	assertOneRetry(t, r.server, db)
}

// fullPool has more idle connections than a call has attempts.
func fullPool(t *testing.T, driver, dsn string) *sql.DB {
	db, size := openDB(t, driver, dsn), seawallsql.Defaults().Retry.MaxAttempts+5
	db.SetMaxIdleConns(size)
	for range size {
		conn, err := db.Conn(context.Background())
		require.NoError(t, err)
		defer conn.Close()
	}
	return db
}

func assertOneRetry(t *testing.T, primary *server, db *sql.DB) {
	p := newPipeline(t, seawallsql.Defaults())
	_, err := seawallsql.Exec(t.Context(), p, db, addToCounter)
	require.NoError(t, err)
	assert.EqualValues(t, 1, p.Snapshot().Retries)
	assert.Equal(t, []int{1}, primary.numbers(t, readCounter))
	assert.Zero(t, db.Stats().InUse)
}
