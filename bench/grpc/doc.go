// Package bench times the gRPC interceptors beside failsafe-go's.
package bench
