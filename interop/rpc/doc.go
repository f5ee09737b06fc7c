// Package rpc tests what crosses hops between Connect, grpc-go and HTTP services.
package rpc
