package seawallsql

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/check"
	"github.com/seawall-go/seawall/internal/base/sent"
	"github.com/seawall-go/seawall/policy"
)

// ErrCommitUnknown means that a commit was sent and no answer says whether it
// took effect. No Pipeline retries such a call, and no fallback answers it. Read
// from the database to learn what happened.
var ErrCommitUnknown = errors.New("the commit may or may not have taken effect")

var (
	errNilDB     = check.Misuse("the database is nil; check the error of sql.Open")
	errEndedByFn = errors.New("the function ended its own transaction; return nil to commit, or an error to roll back")
)

// cancelGrace is how long a commit may go on after its caller cancelled. Without
// it, every shutdown would leave commits whose outcome is unknown.
const cancelGrace = time.Second

// A DB begins transactions, as [*sql.DB] and [*sql.Conn] do.
type DB interface {
	BeginTx(ctx context.Context, opts *sql.TxOptions) (*sql.Tx, error)
}

// Tx runs fn in a transaction through p. It commits if fn returns nil, and rolls
// back if fn returns an error or panics. txOpts may be nil.
//
// Errors go through [Classify], whatever p's settings. After a conflict or a
// lost connection fn runs again in a new transaction, so it must have no effect
// outside tx. If the session has become read-only, Tx closes db's idle connections
// first, so that the retry can reach the new primary.
//
// If Tx returns an error, nothing was committed, unless the error matches
// [ErrCommitUnknown]. Once it has committed, nothing around it repeats or answers
// the attempt that ctx belongs to, unless txOpts.ReadOnly is set.
func Tx(ctx context.Context, p *seawall.Pipeline, db DB, txOpts *sql.TxOptions, fn func(context.Context, *sql.Tx) error, opts ...seawall.CallOption) error {
	switch {
	case db == nil || db == (*sql.DB)(nil) || db == (*sql.Conn)(nil):
		return errNilDB
	case fn == nil:
		return check.ErrNilFunc
	}
	asksReadOnly := txOpts != nil && txOpts.ReadOnly
	// A caller that asked for a read-only transaction is not looking for the primary.
	markOwnFault := func(err error) error {
		if asksReadOnly && kindOf(err) == readOnly {
			return policy.Permanent(err)
		}
		return err
	}
	begin := func(ctx context.Context) (sqlTx, error) {
		tx, err := db.BeginTx(ctx, txOpts)
		if err = markOwnFault(err); isOnStandby(err) {
			closeIdle(ctx, db)
		}
		return sqlTx{tx, db, asksReadOnly}, err
	}
	return NativeTx(ctx, p, begin, func(ctx context.Context, tx sqlTx) error { return markOwnFault(fn(ctx, tx.tx)) }, opts...)
}

// Exec runs one statement as [Tx] would, in a transaction of its own, so that it
// takes effect at most once. [sql.DB.ExecContext] cannot promise that: with
// lib/pq, it sends a statement again when the reply is lost.
func Exec(ctx context.Context, p *seawall.Pipeline, db DB, query string, args ...any) (sql.Result, error) {
	var result sql.Result
	err := Tx(ctx, p, db, nil, func(ctx context.Context, tx *sql.Tx) (err error) {
		result, err = tx.ExecContext(ctx, query, args...)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

// A Transaction belongs to a driver that is used without database/sql. pgx.Tx is one.
type Transaction interface {
	Commit(ctx context.Context) error
	Rollback(ctx context.Context) error
}

// NativeTx is [Tx] for the transactions that begin returns. With pgx, pass
// pool.Begin, or a function that calls pool.BeginTx. A connection that refuses a
// write as read-only is closed.
func NativeTx[T Transaction](ctx context.Context, p *seawall.Pipeline, begin func(context.Context) (T, error), fn func(context.Context, T) error, opts ...seawall.CallOption) error {
	if begin == nil || fn == nil {
		return check.ErrNilFunc
	}
	var unknown error
	err := p.Run(ctx, func(ctx context.Context) error {
		mayHaveCommitted, err := attempt(ctx, begin, fn)
		if mayHaveCommitted {
			_, _ = sent.Begin(ctx) // If fn committed by itself, nobody has heard yet.
			unknown = policy.NoRetry(&commitUnknownError{err})
			return unknown
		}
		if err != nil && ctx.Err() != nil && kindOf(err) == unrecognized {
			return fmt.Errorf("%w: %w", ctx.Err(), err) // Such as sql.ErrTxDone, which hides its cause.
		}
		return Classify(err)
	}, opts...)
	if unknown != nil && !errors.Is(err, ErrCommitUnknown) { // The Pipeline's Classify dropped it.
		return errors.Join(unknown, err)
	}
	return err
}

// attempt runs one transaction. mayHaveCommitted is true only with an error.
func attempt[T Transaction](ctx context.Context, begin func(context.Context) (T, error), fn func(context.Context, T) error) (mayHaveCommitted bool, err error) {
	// Drivers commit on the context that began the transaction. This one follows
	// ctx until the commit starts.
	txCtx, cancel := withDeadlineOf(ctx)
	defer cancel()
	stopFollowing := context.AfterFunc(ctx, func() {
		if errors.Is(ctx.Err(), context.Canceled) {
			cancel()
		}
	})
	defer stopFollowing()

	tx, err := begin(txCtx)
	if err != nil {
		return false, err
	}
	returned := false
	defer func() {
		if !returned {
			_ = tx.Rollback(txCtx)
		}
	}()
	err = fn(ctx, tx)
	returned = true

	if err == nil && (!stopFollowing() || ctx.Err() != nil) {
		err = ctx.Err()
	}
	var write sent.Write
	if err == nil && !isReadOnly(tx) {
		write, err = sent.Begin(ctx)
		err = policy.Ignore(err)
	}
	if err != nil {
		if isOnStandby(err) {
			leaveSession(txCtx, tx)
			return false, err
		}
		// If fn ended the transaction itself, err may be that of its commit.
		endedByFn := isDone(tx.Rollback(txCtx)) && txCtx.Err() == nil
		return endedByFn && kindOf(err) == unavailable, err
	}

	defer context.AfterFunc(ctx, func() {
		select {
		case <-time.After(cancelGrace):
			cancel()
		case <-txCtx.Done():
		}
	})()
	err = tx.Commit(txCtx)
	if isDone(err) && txCtx.Err() == nil {
		return true, errEndedByFn
	}
	// Only the database's own answer proves a rollback. A driver's claim that
	// nothing was sent (driver.ErrBadConn, SafeToRetry) can follow a lost reply.
	if k := kindOf(err); k == conflict || k == rejected {
		write.Undo()
		return false, err
	}
	return err != nil && !isReadOnly(tx), err
}

// withDeadlineOf returns a context with ctx's values and deadline, which is not
// cancelled when ctx is.
func withDeadlineOf(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(context.WithoutCancel(ctx), deadline)
	}
	return context.WithCancel(context.WithoutCancel(ctx))
}

func isDone(err error) bool {
	const pgxErrTxClosed = "tx is closed"
	return errors.Is(err, sql.ErrTxDone) || err != nil && err.Error() == pgxErrTxClosed
}

type commitUnknownError struct{ err error }

func (e *commitUnknownError) Error() string { return ErrCommitUnknown.Error() + ": " + e.err.Error() }
func (e *commitUnknownError) Unwrap() error { return e.err }

func (e *commitUnknownError) Is(target error) bool {
	return target == ErrCommitUnknown || target == seawall.ErrMaybeSent
}

// sqlTx is a [*sql.Tx] as a [Transaction].
type sqlTx struct {
	tx       *sql.Tx
	db       DB
	readOnly bool
}

func isReadOnly(tx Transaction) bool {
	t, ok := tx.(sqlTx)
	return ok && t.readOnly
}

func (t sqlTx) Commit(ctx context.Context) error   { return within(ctx, t.tx.Commit) }
func (t sqlTx) Rollback(ctx context.Context) error { return within(ctx, t.tx.Rollback) }

// within waits for end until ctx ends. lib/pq and the MySQL driver would wait on
// a silent connection for as long as TCP does.
func within(ctx context.Context, end func() error) error {
	ended := make(chan error, 1)
	go func() { ended <- end() }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
