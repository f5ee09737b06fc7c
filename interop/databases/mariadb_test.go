//go:build unix

package databases_test

import (
	"context"
	"database/sql"
	"errors"
	"net"
	"strings"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

func sendForbidden(t *testing.T, r rig) {
	r.exec(t, "SET GLOBAL max_allowed_packet = 16384")
	defer r.exec(t, "SET GLOBAL max_allowed_packet = DEFAULT")
	for number, statement := range map[uint16]string{
		1153: "SELECT '" + strings.Repeat("x", 20_000) + "'",
		1290: "SELECT 1 INTO OUTFILE '" + t.TempDir() + "/out'",
	} {
		assertTriedOnce(t, isAnswer, r.tx, func(s session) error {
			err := s.exec(statement)
			require.ErrorIs(t, err, &mysql.MySQLError{Number: number})
			return err
		})
	}
}

type unwritable struct{ net.Conn }

func (unwritable) Write([]byte) (int, error) { return 0, errors.New("broken pipe") }

func breakLogin(t *testing.T, r rig) {
	assertMeans(t, isFailure, mysql.ErrInvalidConn)
	assertMeans(t, isFailure, pingThrough(t, r.dsn(r.addr), func(conn net.Conn) net.Conn { return unwritable{conn} }, nil))
}

func pingThrough(t *testing.T, dsn string, wrap func(net.Conn) net.Conn, from net.Addr) error {
	cfg, err := mysql.ParseDSN(dsn)
	require.NoError(t, err)
	cfg.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := (&net.Dialer{LocalAddr: from}).DialContext(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		return wrap(conn), nil
	}
	connector, err := mysql.NewConnector(cfg)
	require.NoError(t, err)
	db := sql.OpenDB(connector)
	defer db.Close()
	return db.Ping()
}

func refuseGreeting(t *testing.T, r rig) {
	t.Run("a host that has no user", func(t *testing.T) {
		other := &net.TCPAddr{IP: net.IPv4(127, 0, 0, 2)}
		err := pingThrough(t, r.dsn(r.addr), func(conn net.Conn) net.Conn { return conn }, other)
		if _, isDial := errors.AsType[*net.OpError](err); isDial {
			t.Skip("this system has one loopback address")
		}
		require.ErrorIs(t, err, &mysql.MySQLError{Number: 1130})
		assertMeans(t, isLastingFailure, err)
	})
	t.Run("a full server", func(t *testing.T) {
		db := openDB(t, "mysql", r.dsn(r.addr))
		admin, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer admin.Close()
		_, err = admin.ExecContext(t.Context(), "SET GLOBAL max_connections = 10")
		require.NoError(t, err)
		defer func() {
			_, err := admin.ExecContext(t.Context(), "SET GLOBAL max_connections = DEFAULT")
			require.NoError(t, err)
		}()
		for err == nil {
			var conn *sql.Conn
			if conn, err = db.Conn(t.Context()); err == nil {
				defer conn.Close()
			}
		}
		require.ErrorIs(t, err, &mysql.MySQLError{Number: 1040})
		assertMeans(t, isFailure, err)
	})
}
