// Package seawallconnect sends Connect calls through a [seawall.Pipeline], on the
// client and on the server, over the Connect, gRPC and gRPC-Web protocols.
//
// Its rules are those of package seawallgrpc, except that it does not hedge. A
// client repeats a call only if its procedure is idempotent, or it provably never
// left. A server refuses overload, and never runs a handler twice. Across
// services the deadline travels down and the shed mark travels up.
package seawallconnect
