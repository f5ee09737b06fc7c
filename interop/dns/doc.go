// Package dns tests replica.FollowDNS with real server processes, over TLS, behind
// a name server on loopback. It needs Linux, where all of 127.0.0.0/8 is local.
package dns
