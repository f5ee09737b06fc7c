package seawallredis

import (
	"cmp"
	"context"
	"crypto/fips140"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"
)

//go:embed lua
var scripts embed.FS

// newScript returns a script, with the prelude that they all share.
//
// go-redis runs a script again when its reply is lost. So each takes a report of
// how things stand, never of what to add, and a repeat changes nothing.
func newScript(name string) *redis.Script {
	var source []byte
	for _, file := range []string{"prelude", name} {
		text, err := scripts.ReadFile("lua/" + file + ".lua")
		if err != nil {
			panic(err)
		}
		source = append(source, text...)
	}
	// Redis names a script by its SHA-1, which here protects nothing.
	var script *redis.Script
	fips140.WithoutEnforcement(func() { script = redis.NewScript(string(source)) })
	return script
}

// A header starts a report. Every time in a report is a length, in milliseconds;
// only Redis knows what time it is.
type header struct {
	ID      string `json:"id"`
	Lapse   int64  `json:"lapse"`
	Leaving bool   `json:"leaving"`
}

// A topic is one piece of shared state.
type topic interface {
	// ask returns what to send now, or nil.
	ask() *request
	// alone is called when a request got no answer.
	alone()
}

type request struct {
	topic  topic
	script *redis.Script
	keys   []string
	report any
	// hear takes the script's answer, and says whether to ask again at once.
	hear func(answer []byte) (again bool, err error)

	// A quiet request has nothing to tell. It only reads the version in its first
	// key, which is far cheaper than a script, unless that has changed.
	quiet   bool
	version int64

	sendSource bool // The server does not have the script.
}

func newRequest[Answer any](script *redis.Script, keys []string, report any, hear func(Answer) (again bool)) *request {
	return &request{script: script, keys: keys, report: report, hear: func(text []byte) (bool, error) {
		var answer Answer
		if err := json.Unmarshal(text, &answer); err != nil {
			return false, err
		}
		return hear(answer), nil
	}}
}

func ask(t topic) *request {
	r := t.ask()
	if r != nil {
		r.topic = t
	}
	return r
}

func (r *request) queue(ctx context.Context, pipe redis.Pipeliner) (*redis.Cmd, error) {
	if r.quiet {
		return pipe.Do(ctx, "hget", r.keys[0], "version"), nil
	}
	report, err := json.Marshal(r.report)
	if r.sendSource {
		return r.script.Eval(ctx, pipe, r.keys, report), err
	}
	return r.script.EvalSha(ctx, pipe, r.keys, report), err
}

// settle takes the reply, and returns the request to send next, if any.
func (r *request) settle(reply *redis.Cmd) (*request, error) {
	if r.quiet {
		version, err := reply.Int64()
		if err != nil && !errors.Is(err, redis.Nil) {
			return nil, err
		}
		if version == r.version {
			return nil, nil
		}
		r.quiet = false
		return r, nil
	}
	answer, err := reply.Text()
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		r.sendSource = true
		return r, nil
	}
	if err != nil {
		return nil, err
	}
	if again, err := r.hear([]byte(answer)); !again {
		return nil, err
	}
	return ask(r.topic), nil
}

// A link carries requests to Redis, a batch at a time.
type link struct {
	client  redis.UniversalClient
	timeout time.Duration
	busy    chan struct{} // Full while a batch is with go-redis.
}

const (
	topicsPerBatch = 600
	mostTrips      = 5 // A changed version, a missing script, and a follow-up, with room to spare.
)

var errNoAnswer = errors.New("no answer from Redis")

// exchange settles every topic, and returns the first error. One topic's error,
// such as a damaged key, does not hold back the others.
func (l *link) exchange(ctx context.Context, topics []topic) error {
	var first error
	answered := true
	for batch := range slices.Chunk(topics, topicsPerBatch) {
		var requests []*request
		for _, t := range batch {
			if r := ask(t); r != nil {
				requests = append(requests, r)
			}
		}
		if !answered { // Each further batch would only wait out its own timeout.
			abandon(requests...)
			continue
		}
		failed, err := l.settleAll(ctx, requests)
		first, answered = cmp.Or(first, err), err == nil || failed < len(requests)
	}
	switch {
	case first == nil:
		return nil
	case deniedByACL.MatchString(first.Error()):
		return fmt.Errorf("seawallredis: %w; allow the Redis user the keys that start with Prefix, and %s", first, commandsUsed)
	}
	return fmt.Errorf("seawallredis: %w", first)
}

// Inside a script, Redis 7.0 does not say which command it denied.
var deniedByACL = regexp.MustCompile(`NOPERM|ACL failure|user executing the script`)

const commandsUsed = "+eval +evalsha +time +exists +del +pexpire +hget +hset +hdel +zadd +zrem +zcard +zrangebyscore"

func abandon(requests ...*request) {
	for _, r := range requests {
		r.topic.alone()
	}
}

// settleAll returns how many of the requests failed, and the first one's error.
func (l *link) settleAll(ctx context.Context, requests []*request) (failed int, first error) {
	for trip := 0; trip < mostTrips && len(requests) > 0; trip++ {
		replies, err := l.send(ctx, requests)
		if err != nil {
			abandon(requests...)
			return failed + len(requests), err
		}
		var following []*request
		for i, r := range requests {
			next, err := r.settle(replies[i])
			if err != nil {
				abandon(r)
				failed++
				first = cmp.Or(first, fmt.Errorf("key %s: %w", r.keys[0], err))
			} else if next != nil {
				following = append(following, next)
			}
		}
		requests = following
	}
	return failed, first
}

// send stops waiting at the timeout even though go-redis, by default, does not.
// It leaves at most one batch behind, and a late reply is never read.
func (l *link) send(ctx context.Context, requests []*request) ([]*redis.Cmd, error) {
	pipe := l.client.Pipeline()
	replies := make([]*redis.Cmd, len(requests))
	for i, r := range requests {
		var err error
		if replies[i], err = r.queue(ctx, pipe); err != nil {
			return nil, err
		}
	}
	select {
	case l.busy <- struct{}{}:
	default:
		return nil, errNoAnswer
	}

	// go-redis gives up first where it can, because its error names the cause.
	execCtx, cancel := context.WithTimeout(ctx, l.timeout*9/10)
	defer cancel()
	done := make(chan struct{})
	go func() {
		_, _ = pipe.Exec(execCtx) // Each reply holds its own error.
		<-l.busy
		close(done)
	}()
	limit := time.NewTimer(l.timeout)
	defer limit.Stop()
	select {
	case <-done:
		return replies, nil
	case <-limit.C:
		return nil, errNoAnswer
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
