package seawallsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"sync"
	"testing"
	"time"
)

// stateError is a database's error as pgx and lib/pq return it.
type stateError string

func (s stateError) Error() string    { return "SQLSTATE " + string(s) }
func (s stateError) SQLState() string { return string(s) }

// MySQLError has the shape of go-sql-driver/mysql's.
type MySQLError struct {
	Number   uint16
	SQLState [5]byte
}

func (e *MySQLError) Error() string { return "mysql error" }

func mysqlError(number uint16, state string) error {
	e := &MySQLError{Number: number}
	copy(e.SQLState[:], state)
	return e
}

// A fault is what one step of a transaction meets.
type fault struct {
	at      string // "begin", "exec" or "commit".
	takes   time.Duration
	err     error
	applied bool // The commit takes effect in spite of err.
}

// A database counts rows. Each statement adds one, and faults happen in order.
type database struct {
	*sql.DB

	mu                sync.Mutex
	faults            []fault
	rows, begun, open int
}

func newDatabase(t *testing.T, faults ...fault) *database {
	d := &database{faults: faults}
	d.DB = sql.OpenDB(connector{d})
	t.Cleanup(func() { d.Close() })
	return d
}

func (d *database) meet(step string) (f fault) {
	d.mu.Lock()
	if len(d.faults) > 0 && d.faults[0].at == step {
		f, d.faults = d.faults[0], d.faults[1:]
	}
	d.mu.Unlock()
	return f
}

func (d *database) add(rows, begun, open int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.rows, d.begun, d.open = d.rows+rows, d.begun+begun, d.open+open
}

func (d *database) counts() (rows, begun, open int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.rows, d.begun, d.open
}

type connector struct{ db *database }

func (c connector) Connect(context.Context) (driver.Conn, error) { return &conn{db: c.db}, nil }
func (c connector) Driver() driver.Driver                        { return nil }

type conn struct {
	db      *database
	pending int
}

func (c *conn) Prepare(string) (driver.Stmt, error) { return nil, errors.ErrUnsupported }
func (c *conn) Close() error                        { return nil }

func (c *conn) BeginTx(context.Context, driver.TxOptions) (driver.Tx, error) { return c.Begin() }

func (c *conn) Begin() (driver.Tx, error) {
	if err := c.db.meet("begin").err; err != nil {
		return nil, err
	}
	c.pending = 0
	c.db.add(0, 1, 1)
	return c, nil
}

func (c *conn) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	if err := c.db.meet("exec").err; err != nil {
		return nil, err
	}
	c.pending++
	return driver.RowsAffected(1), nil
}

func (c *conn) QueryContext(context.Context, string, []driver.NamedValue) (driver.Rows, error) {
	return nil, sql.ErrNoRows
}

// Commit ignores every context, as the MySQL driver's does.
func (c *conn) Commit() error {
	f := c.db.meet("commit")
	if f.takes > 0 {
		time.Sleep(f.takes)
	}
	if f.err != nil && !f.applied {
		c.pending = 0
	}
	c.db.add(c.pending, 0, -1)
	return f.err
}

func (c *conn) Rollback() error {
	c.db.add(0, 0, -1)
	return nil
}
