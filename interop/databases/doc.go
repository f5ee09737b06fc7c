// Package databases tests seawallsql on SQLite, and on real PostgreSQL, PgBouncer
// and MariaDB servers, which the tests start.
package databases
