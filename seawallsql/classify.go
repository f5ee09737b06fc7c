package seawallsql

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"net"
	"reflect"
	"strings"

	"github.com/seawall-go/seawall/policy"
)

// Classify marks an error of PostgreSQL, MySQL, MariaDB or SQLite, for
// [seawall.Config.Classify]:
//
//   - A deadlock, a serialization failure, a lock timeout or a statement that
//     must be prepared again is a [policy.Conflict].
//   - A missing row, a broken constraint, a bad statement or a RAISE is [policy.Permanent].
//   - A refused login, or a damaged or missing file, is marked [policy.NoRetry].
//   - A lost connection, a timeout, or a server that is stopping, full or
//     read-only stays unmarked, and so is retried.
//   - Any other error, such as one of Scan or one of your own, is marked [policy.Ignore].
//
// An error that is marked already stays as it is.
func Classify(err error) error {
	if !isUnmarked(err) {
		return err
	}
	switch kindOf(err) {
	case conflict:
		return policy.Conflict(err)
	case rejected:
		return policy.Permanent(err)
	case lasting:
		return policy.NoRetry(err)
	case unavailable, readOnly:
		return err
	}
	return policy.Ignore(err)
}

func isUnmarked(err error) bool {
	return policy.Judge(context.Background(), err) == policy.Result{Outcome: policy.Failed}
}

type kind uint8

const (
	unrecognized kind = iota
	local             // It arose in this process.
	conflict          // The database undid the work, in favour of another transaction.
	rejected          // The database undid the work, and would do so again.
	lasting           // The database fails until a person repairs something.
	unavailable       // It may work again at any moment.
	readOnly          // Another session may reach the new primary.
)

// kindOf returns the kind of the outermost error in err's tree that has one.
func kindOf(err error) kind {
	for ; err != nil; err = errors.Unwrap(err) {
		if k := kindOfLink(err); k != unrecognized {
			return k
		}
		if joined, ok := err.(interface{ Unwrap() []error }); ok {
			for _, branch := range joined.Unwrap() {
				if k := kindOf(branch); k != unrecognized {
					return k
				}
			}
		}
	}
	return unrecognized
}

//nolint:errorlint // kindOf is the walk, so this looks at one link.
func kindOfLink(err error) kind {
	switch e := err.(type) {
	case interface{ SQLState() string }: // pgx and lib/pq.
		return kindOfState(e.SQLState(), err.Error())
	case *net.OpError, *net.DNSError:
		return unavailable
	}
	switch err {
	case sql.ErrNoRows:
		return rejected
	case driver.ErrBadConn, sql.ErrConnDone, io.EOF, io.ErrUnexpectedEOF, context.Canceled, context.DeadlineExceeded:
		return unavailable
	}
	// The other drivers' errors share no method that we could ask for.
	switch name := reflect.TypeOf(err).String(); {
	case strings.HasSuffix(name, ".MySQLError"):
		state := field[[5]byte](err, "SQLState")
		return kindOfMySQL(field[uint16](err, "Number"), strings.TrimRight(string(state[:]), "\x00"), err.Error())
	case name == "sqlite3.Error": // mattn/go-sqlite3.
		return sqliteCodes[uint8(field[int](err, "Code"))]
	case name == "*sqlite.Error": // modernc.org/sqlite.
		if e, ok := err.(interface{ Code() int }); ok {
			return sqliteCodes[uint8(e.Code())]
		}
	}
	return kindOfText(err.Error())
}

// field returns an exported field of err, or zero if it has no such field.
func field[T any](err error, name string) (value T) {
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct {
		if f, to := v.FieldByName(name), reflect.TypeFor[T](); f.IsValid() && f.CanConvert(to) {
			value, _ = reflect.TypeAssert[T](f.Convert(to))
		}
	}
	return value
}

// kindOfText is for errors that have no type, or none that we can import.
func kindOfText(text string) kind {
	switch text {
	case "invalid connection", "bad connection", "conn closed":
		return unavailable
	case "session is read-only", "server is in hot standby mode": // No standby has been promoted yet.
		return unavailable
	case "commit unexpectedly resulted in rollback", "pq: could not complete operation in a failed transaction":
		return rejected
	}
	// These wrap the error of a user's Scanner or Valuer, which may well be io.EOF.
	for _, prefix := range []string{"sql: Scan error", "sql: converting argument", "can't scan into", "failed to encode"} {
		if strings.HasPrefix(text, prefix) {
			return local
		}
	}
	if strings.HasPrefix(text, "ValidateConnect failed") { // pgx found no server that accepts writes.
		return unavailable
	}
	return unrecognized
}
