package seawallsql

import "strings"

func kindOfState(state, text string) kind {
	if len(state) != len("40001") {
		return unrecognized
	}
	for _, m := range messages {
		if m.state == state && strings.Contains(text, m.text) {
			return m.kind
		}
	}
	if k, listed := states[state]; listed {
		return k
	}
	if k, listed := states[state[:2]]; listed {
		return k
	}
	return rejected // RAISE can make up any code.
}

// messages holds the errors that share a SQLSTATE with errors of another kind.
var messages = []struct {
	state, text string
	kind        kind
}{
	{"08P01", "authentication failed", lasting}, // PgBouncer gives all its errors this code.
	{"08P01", "no such database", lasting},
	{"08P01", "unsupported startup parameter", lasting},
	{"08P01", "bind message supplies", rejected}, // A wrong number of arguments.
	{"0A000", "cached plan must not change result type", conflict},
	{"0A000", "cannot set transaction read-write mode during recovery", readOnly}, // At BEGIN, with lib/pq.
	{"0A000", "cannot use serializable mode in a hot standby", readOnly},
	{"55000", "not currently accepting connections", unavailable},
}

// states holds SQLSTATE codes, and classes of them.
var states = map[string]kind{
	"08":    unavailable,  // Connection exception.
	"25006": readOnly,     // A write in a read-only transaction.
	"25P03": unavailable,  // The session was ended for being idle in a transaction.
	"25P04": unavailable,  // The session was ended by transaction_timeout.
	"28":    lasting,      // Invalid authorization.
	"3D":    lasting,      // No such database.
	"40000": conflict,     // Transaction rollback.
	"40001": conflict,     // Serialization failure, and MySQL's deadlock.
	"40003": unavailable,  // Statement completion unknown.
	"40P01": conflict,     // Deadlock.
	"53":    unavailable,  // Out of disk, memory or connections.
	"53400": rejected,     // The statement passed a limit, such as temp_file_limit.
	"55P03": conflict,     // Lock not available.
	"57":    unavailable,  // Cancelled, timed out, stopping or starting.
	"58":    unavailable,  // I/O error.
	"58P01": lasting,      // A file is missing.
	"58P02": lasting,      // A file exists already.
	"70":    unavailable,  // MySQL: the query or the connection was killed.
	"72":    conflict,     // Snapshot too old.
	"F0":    lasting,      // A bad configuration file.
	"HV001": unavailable,  // A foreign table is out of memory.
	"HV00N": unavailable,  // A foreign table cannot connect.
	"HY":    unrecognized, // MySQL: see the number.
	"XX":    unavailable,  // Internal error.
	"XX001": lasting,      // Damaged data.
	"XX002": lasting,      // A damaged index.
}

func kindOfMySQL(number uint16, state, text string) kind {
	const optionPreventsStatement = 1290
	k, listed := mysqlNumbers[number]
	switch {
	case number == optionPreventsStatement && strings.Contains(text, "read-only"):
		return readOnly
	case listed:
		return k
	case state == "": // The server sent it in place of its greeting.
		return unavailable
	}
	return kindOfState(state, text)
}

// mysqlNumbers holds the errors whose SQLSTATE is too general, or misleads.
var mysqlNumbers = map[uint16]kind{
	1020: conflict,    // The row changed since it was read.
	1021: unavailable, // Disk full.
	1024: unavailable, // Cannot read a file.
	1026: unavailable, // Cannot write a file.
	1030: unavailable, // Error from the storage engine.
	1036: readOnly,    // Read-only table, as with innodb_read_only.
	1037: unavailable, // Out of memory.
	1041: unavailable, // Out of resources.
	1044: lasting,     // No access to the database.
	1049: lasting,     // No such database.
	1114: unavailable, // Table full.
	1129: lasting,     // This host is blocked.
	1130: lasting,     // This host may not connect.
	1135: unavailable, // Cannot create a thread.
	1153: rejected,    // The packet is too large.
	1180: unavailable, // Error during commit.
	1194: lasting,     // A crashed table.
	1195: lasting,     // A crashed table, whose repair failed.
	1203: unavailable, // Too many connections of this user.
	1205: conflict,    // Lock wait timeout.
	1206: unavailable, // The lock table is full.
	1226: unavailable, // This user's resource limit.
	1251: lasting,     // The client lacks the authentication method.
	1290: rejected,    // A server option, such as secure_file_priv, forbids it.
	1364: rejected,    // A column has no default value.
	1366: rejected,    // A wrong value for a column.
	1412: conflict,    // The table's definition changed.
	1461: unavailable, // Too many prepared statements.
	1615: conflict,    // The statement must be prepared again.
	1637: unavailable, // Too many transactions.
	1689: conflict,    // A lock wait was aborted for an exclusive lock.
	1712: lasting,     // A damaged index.
	1820: lasting,     // The password has expired.
	1836: readOnly,    // Read-only mode.
	1862: lasting,     // The password has expired, at login.
	1874: readOnly,    // InnoDB is read-only.
	1877: lasting,     // A damaged table.
	2006: unavailable, // From a proxy: the server has gone away.
	2013: unavailable, // From a proxy: the connection was lost.
	3015: unavailable, // The storage engine is out of memory.
	3019: unavailable, // The undo log is full.
	3024: unavailable, // Statement timeout.
	3032: unavailable, // Offline mode.
	3058: conflict,    // Deadlock in GET_LOCK.
	3100: unavailable, // A replication hook failed.
	3101: conflict,    // Group replication rolled the transaction back.
	3118: lasting,     // The account is locked.
	3159: lasting,     // The server requires TLS.
	3168: unavailable, // The server is not available.
	3169: unavailable, // The session was killed.
	3572: conflict,    // NOWAIT found a lock.
	3819: rejected,    // A CHECK constraint.
	4031: unavailable, // Disconnected for being idle.
	4150: lasting,     // MariaDB: the user is blocked.
	4151: lasting,     // MariaDB: the account is locked.
}

// sqliteCodes holds primary result codes, which are the low byte of extended ones.
var sqliteCodes = map[uint8]kind{
	1:  rejected,    // ERROR, as for a bad statement.
	3:  lasting,     // PERM
	5:  conflict,    // BUSY
	6:  conflict,    // LOCKED
	7:  unavailable, // NOMEM
	8:  lasting,     // READONLY. A new connection would open the same file.
	10: unavailable, // IOERR
	11: lasting,     // CORRUPT
	13: unavailable, // FULL
	14: lasting,     // CANTOPEN
	15: conflict,    // PROTOCOL, a lost race for a lock.
	17: conflict,    // SCHEMA
	18: rejected,    // TOOBIG
	19: rejected,    // CONSTRAINT
	20: rejected,    // MISMATCH
	23: rejected,    // AUTH
	25: rejected,    // RANGE
	26: lasting,     // NOTADB
}
