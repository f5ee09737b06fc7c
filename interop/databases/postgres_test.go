//go:build unix

package databases_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/seawallsql"
)

func changeResultType(t *testing.T, r rig) {
	const query = "SELECT * FROM counter"
	if r.driver == "postgres" { // lib/pq keeps no statement, unless you do.
		statement, err := openDB(t, r.driver, r.dsn(r.addr)).Prepare(query)
		require.NoError(t, err)
		defer statement.Close()
		r.exec(t, "ALTER TABLE counter ALTER n TYPE BIGINT")
		assertMeans(t, isConflict, statement.QueryRow().Scan(new(int)))
		return
	}
	p := newPipeline(t, seawallsql.Defaults())
	read := func(s session) error { return s.scan(query, new(int)) }
	require.NoError(t, r.tx(t.Context(), p, read))
	r.exec(t, "ALTER TABLE counter ALTER n TYPE BIGINT")
	require.NoError(t, r.tx(t.Context(), p, read))
	assert.EqualValues(t, 1, p.Snapshot().Attempts[policy.Conflicted])
}

func meetClosedDatabase(t *testing.T, r rig) {
	cfg := seawallsql.Defaults()
	cfg.Retry.MaxAttempts = 2
	p := newPipeline(t, cfg)
	err := newClient(t, r.driver, strings.Replace(r.dsn(r.addr), "/postgres?", "/template0?", 1))(t.Context(), p, increment)
	require.ErrorContains(t, err, "not currently accepting connections")
	assert.EqualValues(t, 2, p.Snapshot().Attempts[policy.Failed])
}

// notAnswers names the errors of PostgreSQL's own table, by code or class, that are not answers.
var notAnswers = map[policy.Result]string{
	isConflict:       "40000 40001 40P01 55P03 72000",
	isFailure:        "08 25006 25P03 25P04 40003 53000 53100 53200 53300 57 58000 58030 58P03 HV001 HV00N XX000",
	isLastingFailure: "28 3D 58P01 58P02 F0 XX001 XX002",
}

func raiseEveryCode(t *testing.T, r rig) {
	shared, err := exec.Command(findProgram(t, "pg_config"), "--sharedir").Output()
	require.NoError(t, err)
	table, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(shared)), "errcodes.txt"))
	require.NoError(t, err)
	codes := regexp.MustCompile(`(?m)^(\w{5}) +E `).FindAllStringSubmatch(string(table), -1)
	require.Greater(t, len(codes), 200)

	cfg := seawallsql.Defaults()
	cfg.Retry = nil
	p := newPipeline(t, cfg)
	for _, match := range codes {
		code, want := match[1], isAnswer
		for result, listed := range notAnswers {
			for prefix := range strings.FieldsSeq(listed) {
				if strings.HasPrefix(code, prefix) {
					want = result
				}
			}
		}
		assertMeans(t, want, r.tx(t.Context(), p, func(s session) error {
			return s.exec(fmt.Sprintf("DO $$ BEGIN RAISE SQLSTATE '%s'; END $$", code))
		}))
	}
}

func useClosedConn(t *testing.T, s *server) {
	conn, err := pgx.Connect(t.Context(), s.dsn(s.addr))
	require.NoError(t, err)
	require.NoError(t, conn.Close(t.Context()))
	_, err = conn.Exec(t.Context(), "SELECT 1")
	assertMeans(t, isFailure, err)
}

func bindTooFew(t *testing.T, s *server) {
	_, err := openDB(t, "postgres", s.dsn(s.addr)+"&binary_parameters=yes").Exec("SELECT $1::int, $2::int", 1)
	assertMeans(t, isAnswer, err)
}

func startPgBouncer(t *testing.T, behind *server) *server {
	pgbouncer := findProgram(t, "pgbouncer")
	s, port := newServer(t)
	host, behindPort, _ := strings.Cut(behind.addr, ":")
	settings := fmt.Sprintf(`[databases]
postgres = host=%s port=%s
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
ignore_startup_parameters = extra_float_digits
`, host, behindPort, port)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "settings"), []byte(settings), 0o644))
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "users"), []byte(`"test" "right"`+"\n"), 0o644))
	s.command, s.crashWith = []string{pgbouncer, "settings"}, syscall.SIGKILL
	s.dsn = func(addr string) string { return "postgres://test:right@" + addr + "/postgres?sslmode=disable" }
	s.open(t, "pgx")
	return s
}

func throughPgBouncer(t *testing.T, behind *server) {
	s := startPgBouncer(t, behind)
	runTests(t, s, postgresDrivers, []test{
		{"a lost commit reply leaves one row", loseCommitReply},
		{"a conflict at the commit is retried", conflictAtCommit},
		{"a refused login is tried once", func(t *testing.T, r rig) {
			for _, mistake := range [][2]string{
				{":right@", ":wrong@"}, {"//test:", "//nobody:"}, {"/postgres?", "/other?"}, {"?", "?search_path=other&"},
			} {
				tx := newClient(t, r.driver, strings.Replace(r.dsn(r.addr), mistake[0], mistake[1], 1))
				assertTriedOnce(t, isLastingFailure, tx, increment)
			}
		}},
	})
}
