// Package sdks holds the recipes of docs/sdks.md, to copy into your own program.
// Each puts a Pipeline around a client that has retries of its own, and leaves
// one layer to retry.
package sdks
