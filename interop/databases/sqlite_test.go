//go:build unix

package databases_test

import (
	"os"
	"path/filepath"
	"sync"
	"testing"

	_ "github.com/mattn/go-sqlite3"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

func TestSQLite(t *testing.T) {
	for driver, options := range map[string]string{
		"sqlite":  "?_pragma=foreign_keys(1)",
		"sqlite3": "?_foreign_keys=1&_busy_timeout=0",
	} {
		for _, test := range []test{
			{"a busy commit is a conflict", commitWhileBusy},
			{"a deferred foreign key is an answer", breakForeignKey},
			{"writers who contend lose no update", contendInSQLite},
			{"a bad file is tried once", openBadFile},
		} {
			t.Run(driver+"/"+test.name, func(t *testing.T) {
				s := &server{addr: filepath.Join(t.TempDir(), "db"), dsn: func(file string) string { return "file:" + file + options }}
				s.admin = openDB(t, driver, s.dsn(s.addr))
				if err := s.admin.Ping(); err != nil && driver == "sqlite3" && os.Getenv("SEAWALL_REQUIRE_TOOLS") == "" {
					t.Skip(err) // It needs cgo.
				}
				s.resetCounter(t)
				test.run(t, rig{server: s, driver: driver, tx: newClient(t, driver, s.dsn(s.addr))})
			})
		}
	}
}

// A reader's lock lets the write begin, and keeps it from committing.
func commitWhileBusy(t *testing.T, r rig) {
	reader, err := r.admin.Begin()
	require.NoError(t, err)
	require.NoError(t, reader.QueryRow(readCounter).Scan(new(int)))
	p, attempts := newPipeline(t, seawallsql.Defaults()), 0
	require.NoError(t, r.tx(t.Context(), p, func(s session) error {
		if attempts++; attempts == 2 {
			require.NoError(t, reader.Rollback())
		}
		require.NoError(t, increment(s))
		return nil
	}))
	assert.EqualValues(t, 1, p.Snapshot().Attempts[policy.Conflicted])
	assert.Equal(t, []int{1}, r.numbers(t, readCounter))
}

func breakForeignKey(t *testing.T, r rig) {
	r.exec(t, "CREATE TABLE parent (id INT PRIMARY KEY)", "CREATE TABLE child (id INT REFERENCES parent DEFERRABLE INITIALLY DEFERRED)")
	assertTriedOnce(t, isAnswer, r.tx, func(s session) error {
		require.NoError(t, s.exec("INSERT INTO child VALUES (1)"))
		return nil
	})
	assertTriedOnce(t, isAnswer, r.tx, func(s session) error { return s.exec("SELEC 1") })
	require.NoError(t, r.tx(t.Context(), newPipeline(t, seawallsql.Defaults()), increment), "the session is fit for use")
	assert.Empty(t, r.numbers(t, "SELECT id FROM child"))
}

func contendInSQLite(t *testing.T, r rig) {
	r.exec(t, "PRAGMA journal_mode = WAL")
	p := newPipeline(t, seawallsql.Defaults())
	var wg sync.WaitGroup
	for range writers {
		wg.Go(func() {
			for range 20 {
				if err := r.tx(t.Context(), p, increment); err != nil {
					assert.Equal(t, isConflict, policy.Judge(t.Context(), err), err)
				}
			}
		})
	}
	wg.Wait()
	committed := int(p.Snapshot().Calls[policy.Succeeded])
	assert.Greater(t, committed, writers*20*9/10)
	assert.Equal(t, []int{committed}, r.numbers(t, readCounter))
}

func openBadFile(t *testing.T, r rig) {
	text := filepath.Join(t.TempDir(), "text")
	require.NoError(t, os.WriteFile(text, []byte("This file holds no database."), 0o600))
	for _, dsn := range []string{r.dsn(text), r.dsn(filepath.Join(text, "missing")), r.dsn(r.addr) + "&mode=ro"} {
		assertTriedOnce(t, isLastingFailure, newClient(t, r.driver, dsn), increment)
	}
}
