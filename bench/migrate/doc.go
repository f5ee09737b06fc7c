// Package migrate holds both sides of docs/migrating.md as tests: code for each
// peer, the same code for seawall, and the ways in which they behave differently.
package migrate
