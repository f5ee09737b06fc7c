// Package interop tests seawallhttp with clients, proxies and servers that others
// wrote. It is a module of its own so that users never download them.
package interop
