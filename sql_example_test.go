package seawall_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"
	"strings"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

// A stateError is a database's own error, as pgx and lib/pq return it.
type stateError interface {
	error
	SQLState() string
}

func classifySQL(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return policy.Permanent(err)
	}
	if answer, ok := errors.AsType[stateError](err); ok {
		// Bad data, a broken constraint, and a bad or forbidden statement.
		for _, class := range []string{"22", "23", "42"} {
			if strings.HasPrefix(answer.SQLState(), class) {
				return policy.Permanent(err)
			}
		}
	}
	return err
}

type ledgerStore struct {
	db       *sql.DB
	pipeline *seawall.Pipeline
}

func (s *ledgerStore) Balance(ctx context.Context, user string) (int, error) {
	return seawall.Do(ctx, s.pipeline, func(ctx context.Context) (cents int, err error) {
		err = s.db.QueryRowContext(ctx, "SELECT cents FROM balances WHERE owner = $1", user).Scan(&cents)
		return cents, err
	})
}

func (s *ledgerStore) Credit(ctx context.Context, user string, cents int) error {
	return s.pipeline.Run(ctx, func(ctx context.Context) error {
		tx, err := s.db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // After a commit it does nothing.
		if _, err := tx.ExecContext(ctx, "UPDATE balances SET cents = cents + $1 WHERE owner = $2", cents, user); err != nil {
			return err
		}
		return policy.NoRetry(tx.Commit()) // A commit that fails may have happened.
	})
}

type postgresError string

func (s postgresError) Error() string    { return "SQLSTATE " + string(s) }
func (s postgresError) SQLState() string { return string(s) }

func Example_database() {
	cfg := seawall.Defaults()
	cfg.Classify = classifySQL
	pipeline, err := seawall.New("ledger", cfg)
	if err != nil {
		log.Fatal(err)
	}
	store := ledgerStore{pipeline: pipeline}

	const duplicateKey, shuttingDown = postgresError("23505"), postgresError("57P01")
	for _, answer := range []error{sql.ErrNoRows, duplicateKey, shuttingDown} {
		fmt.Println(store.pipeline.Run(context.Background(), func(context.Context) error { return answer }))
	}
	// Output:
	// seawall "ledger": attempt 1: sql: no rows in result set
	// seawall "ledger": attempt 1: SQLSTATE 23505
	// seawall "ledger": no attempts left: attempt 3: SQLSTATE 57P01
}
