// Package seawallsql runs SQL transactions through a Pipeline. It retries
// conflicts and lost connections, and never repeats a commit that may have
// taken effect.
//
// Make the Pipeline from [Defaults]. Write with [Tx] or [Exec], or with
// [NativeTx] if you use pgx without database/sql. Read with [seawall.Do].
//
// The package imports no driver. It knows the errors of pgx, lib/pq,
// go-sql-driver/mysql, modernc.org/sqlite and mattn/go-sqlite3.
package seawallsql

import (
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/retry"
)

// Defaults returns settings for a service's own database. They differ from
// [seawall.Defaults] in three ways: errors go through [Classify]; a call makes
// up to 20 attempts, with a first wait of at most 5 ms; and the breaker is off,
// because the service can do nothing without this database.
func Defaults() seawall.Config {
	cfg := seawall.Defaults()
	cfg.Classify = Classify
	cfg.Retry = &retry.Config{MaxAttempts: 20, BaseDelay: 5 * time.Millisecond, MaxDelay: 500 * time.Millisecond}
	cfg.Breaker = &breaker.Config{Disabled: true} // With nil, Retry would bring one.
	return cfg
}
