//go:build !go1.27

package seawallhttp

// resendsAfterReset is whether net/http resends a request after PROTOCOL_ERROR.
const resendsAfterReset = true
