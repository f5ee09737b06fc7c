// Package seawallgrpc sends gRPC calls through a [seawall.Pipeline], on the
// client and on the server.
//
// A client repeats a call only if that is safe: its method is idempotent, by
// its descriptor or by [Idempotent], or it provably never left. Errors keep
// their status. A server admits calls through its Pipeline, refuses overload
// with Unavailable or ResourceExhausted, and never runs a handler twice.
//
// Across services the deadline travels down and the shed mark travels up, so
// that attempts do not multiply. Package seawallhttp speaks the same language.
package seawallgrpc
