// Package tools holds the checks and commands that are about the repository
// rather than the library.
package tools
