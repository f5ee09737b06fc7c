package seawallsql_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

// listError cannot be compared with ==.
type listError []string

func (listError) Error() string { return "list" }

func TestClassifySaysWhatAnErrorMeans(t *testing.T) {
	cases := map[policy.Result][]error{
		{Outcome: policy.Conflicted}: {
			stateError("40001"), stateError("40P01"), stateError("55P03"),
			mysqlError(1213, "40001"), mysqlError(1205, "HY000"), mysqlError(1020, "HY000"),
			policy.Conflict(errors.New("stale version")),
		},
		{Outcome: policy.Denied}: {
			sql.ErrNoRows, stateError("23505"), stateError("22012"), stateError("42601"), stateError("P0001"), stateError("MY001"),
			mysqlError(1062, "23000"), mysqlError(1644, "45000"), mysqlError(1364, "HY000"),
			policy.Permanent(stateError("55P03")),
		},
		{Outcome: policy.Failed}: {
			driver.ErrBadConn, io.ErrUnexpectedEOF, errors.New("invalid connection"), errors.New("conn closed"),
			&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED},
			stateError("57P01"), stateError("08006"), stateError("53300"), stateError("25006"), stateError("40003"),
			mysqlError(1040, "08004"), mysqlError(1927, "70100"), mysqlError(1040, ""), mysqlError(1836, "HY000"), mysqlError(1203, "42000"),
		},
		{Outcome: policy.Failed, NoRetry: true}:           {stateError("28P01"), mysqlError(1045, "28000"), mysqlError(1049, "42000"), mysqlError(1129, "")},
		{Outcome: policy.Failed, RetryAfter: time.Second}: {policy.RetryAfter(errors.New("busy"), time.Second)},
		{Outcome: policy.TimedOut}:                        {context.DeadlineExceeded},
		{Outcome: policy.Ignored}: {
			errors.New("not enough money"), listError{}, stateError(""), mysqlError(9999, "HY000"),
			&fs.PathError{Op: "open", Err: syscall.ENOENT},
			fmt.Errorf("sql: Scan error on column index 0: %w", io.ErrUnexpectedEOF),
		},
	}
	for want, errs := range cases {
		for _, err := range errs {
			for _, given := range []error{err, fmt.Errorf("order 7: %w", err), errors.Join(errors.New("first"), err)} {
				marked := seawallsql.Classify(given)
				assert.Equal(t, want, policy.Judge(t.Context(), marked), "%#v", err)
				assert.Equal(t, given.Error(), marked.Error())
				assert.Equal(t, marked, seawallsql.Classify(marked))
			}
		}
	}
	assert.NoError(t, seawallsql.Classify(nil))
}
