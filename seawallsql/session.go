package seawallsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
)

func isOnStandby(err error) bool { return kindOf(err) == readOnly && isUnmarked(err) }

// leaveSession rolls tx back, and keeps the retry from its session, which is
// read-only. After a failover, only a new connection finds the new primary.
func leaveSession(ctx context.Context, tx Transaction) {
	if t, ok := tx.(sqlTx); ok {
		_ = t.Rollback(ctx)
		closeIdle(ctx, t.db)
		return
	}
	// pgx closes the connection of a rollback that fails.
	ended, cancel := context.WithCancel(ctx)
	cancel()
	if tx.Rollback(ended) != nil {
		_ = tx.Rollback(ctx) // Another driver may still have the transaction open.
	}
}

// A pool is a [*sql.DB], or a type that embeds one.
type pool interface {
	Conn(ctx context.Context) (*sql.Conn, error)
	Stats() sql.DBStats
}

// closeIdle closes them all, because they lead to the same server, and there may
// be more of them than a call has attempts. A full pool has none, and loses the
// next that comes free.
func closeIdle(ctx context.Context, db DB) {
	p, ok := db.(pool)
	if !ok {
		return
	}
	for range max(p.Stats().Idle, 1) {
		conn, err := p.Conn(ctx)
		if err != nil {
			return
		}
		_ = conn.Raw(func(any) error { return driver.ErrBadConn }) // This closes conn.
	}
}
