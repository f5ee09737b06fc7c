// Package bench measures seawall beside its peers, in one run. It is a module
// of its own, so that no peer enters the go.mod of a seawall user.
package bench
