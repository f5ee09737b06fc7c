// Package seawallredis lets the instances of a service share their breakers,
// rate limits and kill switches through Redis.
//
// [Join] attaches a Registry, and call sites do not change. No call talks to
// Redis or waits for it: each instance decides for itself, and exchanges state
// with the others in the background. While Redis is slow, down or empty, an
// instance goes on alone with its last share of each rate limit, and it rejoins
// by itself.
//
// Pipelines are matched by name. A single server, Sentinel and Cluster all work.
package seawallredis
