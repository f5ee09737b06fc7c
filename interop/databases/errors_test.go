//go:build unix

package databases_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

// What an error can mean to the policies.
var (
	isAnswer         = policy.Result{Outcome: policy.Denied}
	isConflict       = policy.Result{Outcome: policy.Conflicted}
	isFailure        = policy.Result{Outcome: policy.Failed}
	isLastingFailure = policy.Result{Outcome: policy.Failed, NoRetry: true}
	isIgnored        = policy.Result{Outcome: policy.Ignored}
)

func assertMeans(t *testing.T, want policy.Result, err error) {
	t.Helper()
	require.Error(t, err)
	assert.Equal(t, want, policy.Judge(t.Context(), seawallsql.Classify(err)), "%T: %v", err, err)
}

func assertTriedOnce(t *testing.T, want policy.Result, tx client, fn func(session) error) {
	t.Helper()
	p := newPipeline(t, seawallsql.Defaults())
	assertMeans(t, want, tx(t.Context(), p, fn))
	assert.Zero(t, p.Snapshot().Retries)
}

func commitInFunction(t *testing.T, r rig) {
	write := func(s session) error {
		require.NoError(t, increment(s))
		return s.commit()
	}
	for lost := range 2 {
		r.proxy.loseReplies.Store(int32(lost))
		err := r.tx(t.Context(), newPipeline(t, seawallsql.Defaults()), write)
		require.ErrorIs(t, err, seawallsql.ErrCommitUnknown)
		assert.Equal(t, []int{lost + 1}, r.numbers(t, readCounter))
	}
}

// cutShort is a user's type whose JSON, say, ends too soon.
type cutShort struct{}

func (*cutShort) Scan(any) error              { return io.ErrUnexpectedEOF }
func (cutShort) Value() (driver.Value, error) { return nil, io.ErrUnexpectedEOF }

func meetOwnEOF(t *testing.T, r rig) {
	assertTriedOnce(t, isIgnored, r.tx, func(s session) error { return s.scan(readCounter, new(cutShort)) })
	assertTriedOnce(t, isIgnored, r.tx, func(s session) error { return s.exec("UPDATE counter SET n = "+r.placeholder(), cutShort{}) })
}

func (r rig) placeholder() string {
	if r.driver == "mysql" {
		return "?"
	}
	return "$1"
}

func writeInReadOnlyTx(t *testing.T, r rig) {
	if r.driver == "native pgx" {
		t.Skip("NativeTx does not see the transaction's options")
	}
	p, db := newPipeline(t, seawallsql.Defaults()), openDB(t, r.driver, r.dsn(r.addr))
	err := seawallsql.Tx(t.Context(), p, db, &sql.TxOptions{ReadOnly: true}, func(ctx context.Context, tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, addToCounter)
		return err
	})
	assertMeans(t, isAnswer, err)
	assert.Zero(t, p.Snapshot().Retries)
	assert.Equal(t, 1, db.Stats().Idle, "the session is kept")
}
