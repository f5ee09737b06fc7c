// Package fleet measures seawallredis against a real redis-server, beside
// gobreaker's distributed breaker and redis_rate. Run it with
//
//	go test -bench . -timeout 30m
//
// BenchmarkCall times one call. The rest each run a scenario once, in real time,
// and report what they counted.
package fleet
