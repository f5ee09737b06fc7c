// Package databases tests seawallsql on real PostgreSQL and MariaDB servers,
// which the tests start.
package databases
