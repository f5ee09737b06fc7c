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

// Classify marks an error of PostgreSQL, MySQL or MariaDB, for
// [seawall.Config.Classify]:
//
//   - A deadlock, a serialization failure or a lock timeout is a [policy.Conflict].
//   - A missing row, a broken constraint, a bad statement or a RAISE is [policy.Permanent].
//   - A refused login is marked [policy.NoRetry].
//   - A lost connection, a timeout, or a server that is stopping, full or
//     read-only stays unmarked, and so is retried.
//   - Any other error, such as one of Scan or one of your own, is marked [policy.Ignore].
//
// An error that is marked already stays as it is.
func Classify(err error) error {
	if err == nil || policy.Judge(context.Background(), err) != (policy.Result{Outcome: policy.Failed}) {
		return err
	}
	switch kindOf(err) {
	case conflict:
		return policy.Conflict(err)
	case rejected:
		return policy.Permanent(err)
	case badLogin:
		return policy.NoRetry(err)
	case unavailable:
		return err
	}
	return policy.Ignore(err)
}

type kind uint8

const (
	unrecognized kind = iota
	local             // It arose in this process.
	conflict          // The database undid the work, in favour of another transaction.
	rejected          // The database undid the work, and would do so again.
	badLogin
	unavailable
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
		return kindOfState(e.SQLState())
	case *net.OpError, *net.DNSError:
		return unavailable
	}
	switch err {
	case sql.ErrNoRows:
		return rejected
	case driver.ErrBadConn, sql.ErrConnDone, io.EOF, io.ErrUnexpectedEOF, context.Canceled, context.DeadlineExceeded:
		return unavailable
	}
	if number, state, ok := asMySQL(err); ok {
		if k, listed := mysqlNumbers[number]; listed {
			return k
		}
		return kindOfState(state)
	}
	return kindOfText(err.Error())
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

func kindOfState(state string) kind {
	if len(state) != len("40001") {
		return unrecognized
	}
	if k, listed := states[state]; listed {
		return k
	}
	if k, listed := states[state[:2]]; listed {
		return k
	}
	return rejected // RAISE can make up any code.
}

// states holds SQLSTATE codes, and classes of them.
var states = map[string]kind{
	"08":    unavailable,  // Connection exception.
	"25006": unavailable,  // Read-only: the primary has moved.
	"25P03": unavailable,  // The session was ended for being idle in a transaction.
	"25P04": unavailable,  // The session was ended by transaction_timeout.
	"28":    badLogin,     // Invalid authorization.
	"3D":    badLogin,     // No such database.
	"40001": conflict,     // Serialization failure, and MySQL's deadlock.
	"40003": unavailable,  // Statement completion unknown.
	"40P01": conflict,     // Deadlock.
	"53":    unavailable,  // Out of disk, memory or connections.
	"55P03": conflict,     // Lock not available.
	"57":    unavailable,  // Cancelled, timed out, stopping or starting.
	"58":    unavailable,  // I/O error.
	"70":    unavailable,  // MySQL: the query or the connection was killed.
	"72":    conflict,     // Snapshot too old.
	"HY":    unrecognized, // MySQL: see the number.
	"XX":    unavailable,  // Internal error.
}

// mysqlNumbers holds the errors whose SQLSTATE is too general, or misleads.
var mysqlNumbers = map[uint16]kind{
	1020: conflict,    // The row changed since it was read.
	1021: unavailable, // Disk full.
	1030: unavailable, // Error from the storage engine.
	1037: unavailable, // Out of memory.
	1041: unavailable, // Out of resources.
	1044: badLogin,    // No access to the database.
	1049: badLogin,    // No such database.
	1114: unavailable, // Table full.
	1135: unavailable, // Cannot create a thread.
	1180: unavailable, // Error during commit.
	1203: unavailable, // Too many connections of this user.
	1205: conflict,    // Lock wait timeout.
	1226: unavailable, // This user's resource limit.
	1290: unavailable, // Read-only server.
	1364: rejected,    // A column has no default value.
	1366: rejected,    // A wrong value for a column.
	1836: unavailable, // Read-only mode.
	2006: unavailable, // From a proxy: the server has gone away.
	2013: unavailable, // From a proxy: the connection was lost.
	3024: unavailable, // Statement timeout.
	3101: conflict,    // Group replication rolled the transaction back.
	3572: conflict,    // NOWAIT found a lock.
	3819: rejected,    // A CHECK constraint.
	4031: unavailable, // Disconnected for being idle.
}

// asMySQL reads a *mysql.MySQLError, which has fields but no methods for them.
func asMySQL(err error) (number uint16, state string, ok bool) {
	v := reflect.Indirect(reflect.ValueOf(err))
	if v.Kind() != reflect.Struct || v.Type().Name() != "MySQLError" {
		return 0, "", false
	}
	numberField, stateField := v.FieldByName("Number"), v.FieldByName("SQLState")
	if !numberField.IsValid() || !stateField.IsValid() {
		return 0, "", false
	}
	number, ok = reflect.TypeAssert[uint16](numberField)
	code, _ := reflect.TypeAssert[[5]byte](stateField)
	return number, strings.TrimRight(string(code[:]), "\x00"), ok
}
