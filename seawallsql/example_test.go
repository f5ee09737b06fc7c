package seawallsql_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

// The examples run on a fake driver, whose first commit meets err.
func openDB(err error) *sql.DB {
	return sql.OpenDB(connector{&database{faults: []fault{{at: "commit", err: err}}}})
}

func ExampleTx() {
	ctx, db := context.Background(), openDB(stateError("40001"))
	from, to, cents := "ann", "bob", 500

	orders, err := seawall.New("orders", seawallsql.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	err = seawallsql.Tx(ctx, orders, db, &sql.TxOptions{}, func(ctx context.Context, tx *sql.Tx) error {
		const add = "UPDATE balances SET cents = cents + $1 WHERE owner = $2"
		if _, err := tx.ExecContext(ctx, add, -cents, from); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, add, cents, to)
		return err
	})
	fmt.Println("error:", err, "conflicts:", orders.Snapshot().Attempts[policy.Conflicted])
	db.Close()
	// Output: error: <nil> conflicts: 1
}

func ExampleExec() {
	ctx, db := context.Background(), openDB(errors.New("invalid connection"))
	orders, err := seawall.New("orders", seawallsql.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	id, cents := "order-7", 500

	_, err = seawallsql.Exec(ctx, orders, db, "INSERT INTO orders (id, cents) VALUES ($1, $2)", id, cents)
	if errors.Is(err, seawallsql.ErrCommitUnknown) {
		fmt.Println("look up", id, "before you send it again")
	}
	db.Close()
	// Output: look up order-7 before you send it again
}

func ExampleClassify() {
	ctx, db := context.Background(), openDB(nil)
	cfg := seawall.Defaults() // Another team's database, so keep the breaker.
	cfg.Classify = seawallsql.Classify
	orders, err := seawall.New("orders", cfg)
	if err != nil {
		log.Fatal(err)
	}
	user := "ann"

	balance, err := seawall.Do(ctx, orders, func(ctx context.Context) (cents int, err error) {
		err = db.QueryRowContext(ctx, "SELECT cents FROM balances WHERE owner = $1", user).Scan(&cents)
		return cents, err
	})
	fmt.Println(balance, err)
	db.Close()
	// Output: 0 seawall "orders": attempt 1: sql: no rows in result set
}
