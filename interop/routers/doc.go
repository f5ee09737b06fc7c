// Package routers tests the middleware with the routers that people use.
package routers
