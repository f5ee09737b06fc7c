//go:build unix

package databases_test

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	_ "github.com/jackc/pgx/v5/stdlib"
	_ "github.com/lib/pq"
	"github.com/stretchr/testify/require"
)

// A server is a database on loopback, with its files in a directory of its own.
// It does not wait for the disk, so it survives its own crash but not the machine's.
type server struct {
	addr, dir string
	owner     *syscall.Credential
	command   []string
	crashWith syscall.Signal
	process   *exec.Cmd

	dsn   func(addr string) string
	admin *sql.DB
	// The statements that differ between the databases.
	listSessions, killSession, raise string
}

func startPostgres(t *testing.T) *server {
	initdb, postgres := findProgram(t, "initdb"), findProgram(t, "postgres")
	s, port := newServer(t)
	s.run(t, initdb, "-D", "data", "-U", "test", "-A", "trust", "--no-sync", "--no-locale")
	s.command = []string{postgres, "-D", "data", "-h", "127.0.0.1", "-p", port, "-k", "", "-F", "-c", "deadlock_timeout=20ms"}
	s.crashWith = syscall.SIGQUIT
	s.dsn = func(addr string) string { return "postgres://test@" + addr + "/postgres?sslmode=disable" }
	s.listSessions = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
	s.killSession = "SELECT pg_terminate_backend(%d)"
	s.raise = "DO $$ BEGIN RAISE 'no'; END $$"
	s.open(t, "pgx")
	return s
}

func startMariaDB(t *testing.T) *server {
	install, mariadbd := findProgram(t, "mariadb-install-db"), findProgram(t, "mariadbd")
	require.NoError(t, mysql.SetLogger(new(mysql.NopLogger)))
	s, port := newServer(t)
	options := []string{"--no-defaults", "--datadir=" + filepath.Join(s.dir, "data"), "--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=2"}
	s.run(t, install, append(options, "--auth-root-authentication-method=normal")...)
	s.command = append([]string{mariadbd}, append(options, "--bind-address=127.0.0.1", "--port="+port, "--socket=socket", "--skip-name-resolve", "--secure-file-priv="+s.dir)...)
	s.crashWith = syscall.SIGKILL
	s.dsn = func(addr string) string { return "root@tcp(" + addr + ")/test" }
	s.listSessions = "SELECT id FROM information_schema.processlist WHERE user = 'root' AND id <> CONNECTION_ID()"
	s.killSession = "KILL %d"
	s.raise = "SIGNAL SQLSTATE '45000'"
	s.open(t, "mysql")
	return s
}

// findProgram also looks where Debian keeps servers, which is not on a user's PATH.
func findProgram(t *testing.T, name string) string {
	versions, _ := filepath.Glob("/usr/lib/postgresql/*/bin/" + name)
	for _, candidate := range append([]string{name, "/usr/sbin/" + name}, versions...) {
		if program, err := exec.LookPath(candidate); err == nil {
			return program
		}
	}
	require.Empty(t, os.Getenv("SEAWALL_REQUIRE_TOOLS"), "%s is not installed", name)
	t.Skipf("%s is not installed", name)
	return ""
}

func newServer(t *testing.T) (s *server, port string) {
	dir, err := os.MkdirTemp("", "seawall-db") // Another user cannot enter t.TempDir.
	require.NoError(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, free.Close())
	s = &server{addr: free.Addr().String(), dir: dir}

	if os.Geteuid() == 0 { // Neither database runs as root.
		nobody, err := user.Lookup("nobody")
		require.NoError(t, err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		require.NoError(t, os.Chown(dir, uid, gid))
		s.owner = &syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}
	}
	return s, strconv.Itoa(free.Addr().(*net.TCPAddr).Port)
}

func (s *server) newCommand(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.SysProcAttr = s.dir, &syscall.SysProcAttr{Credential: s.owner}
	return cmd
}

func (s *server) run(t *testing.T, program string, args ...string) {
	output, err := s.newCommand(program, args...).CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func (s *server) open(t *testing.T, driver string) {
	s.admin = openDB(t, driver, s.dsn(s.addr))
	s.admin.SetMaxIdleConns(0) // It must not meet the connections that tests kill.
	t.Cleanup(s.crash)
	s.start(t)
}

func openDB(t *testing.T, driver, dsn string) *sql.DB {
	db, err := sql.Open(driver, dsn)
	require.NoError(t, err)
	t.Cleanup(func() { db.Close() })
	db.SetMaxIdleConns(2 * writers)
	return db
}

func (s *server) start(t *testing.T) {
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(t, err)
	defer log.Close()
	cmd := s.newCommand(s.command[0], s.command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	require.NoError(t, cmd.Start())
	s.process = cmd
	for start := time.Now(); s.admin.Ping() != nil; time.Sleep(50 * time.Millisecond) {
		if time.Since(start) > 2*time.Minute {
			output, _ := os.ReadFile(log.Name())
			t.Fatalf("the server did not start:\n%s", output)
		}
	}
}

func (s *server) crash() {
	if s.process != nil {
		_ = s.process.Process.Signal(s.crashWith)
		_ = s.process.Wait()
		s.process = nil
	}
}

func (s *server) exec(t *testing.T, statements ...string) {
	for _, statement := range statements {
		_, err := s.admin.Exec(statement)
		require.NoError(t, err, statement)
	}
}

func (s *server) numbers(t *testing.T, query string) (all []int) {
	rows, err := s.admin.Query(query)
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var n int
		require.NoError(t, rows.Scan(&n))
		all = append(all, n)
	}
	require.NoError(t, rows.Err())
	return all
}

func (s *server) killSessions(t *testing.T) {
	for _, id := range s.numbers(t, s.listSessions) {
		_, _ = s.admin.Exec(fmt.Sprintf(s.killSession, id)) // It may have ended by itself.
	}
}
