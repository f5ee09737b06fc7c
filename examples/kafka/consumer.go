package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seawall-go/seawall"
)

// grace is how long a running attempt has after a shutdown or a rebalance. Keep it
// under the group's rebalance timeout, which is a minute by default.
const grace = 20 * time.Second

// A consumer handles each partition of a topic in order, and commits only what is done.
type consumer struct {
	topic, deadLetters string
	pipeline           *seawall.Pipeline
	handle             func(context.Context, *kgo.Record) error

	client *kgo.Client
	fail   context.CancelCauseFunc
	// The polls and the rebalances use this, and BlockRebalanceOnPoll keeps them apart.
	partitions map[int32]*partition
}

// A partition has at most one batch in progress.
type partition struct {
	ctx   context.Context
	stop  context.CancelFunc
	batch sync.WaitGroup
}

// run consumes until ctx ends, or a dead letter cannot be stored.
func (c *consumer) run(parent context.Context, opts ...kgo.Opt) (err error) {
	ctx, fail := context.WithCancelCause(parent)
	defer fail(nil)
	c.fail, c.partitions = fail, make(map[int32]*partition)
	c.client, err = kgo.NewClient(append(opts,
		kgo.ConsumeTopics(c.topic),
		kgo.AutoCommitMarks(),
		kgo.BlockRebalanceOnPoll(),
		kgo.FetchMaxWait(200*time.Millisecond), // A partition that resumes waits for the fetch in flight.
		kgo.OnPartitionsLost(c.release),
		kgo.OnPartitionsRevoked(func(ctx context.Context, client *kgo.Client, revoked map[string][]int32) {
			c.release(ctx, client, revoked)
			if err := client.CommitMarkedOffsets(ctx); err != nil {
				slog.Warn("some records will be handled again", "error", err)
			}
		}),
	)...)
	if err != nil {
		return err
	}
	defer c.client.CloseAllowingRebalance() // This revokes every partition.

	// Polling never waits for the work, so an outage blocks no rebalance.
	for {
		fetches := c.client.PollFetches(ctx)
		if parent.Err() != nil {
			return nil
		} else if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		fetches.EachError(func(_ string, number int32, err error) { slog.Warn("fetch failed", "partition", number, "error", err) })
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) { c.start(ctx, fetched) })
		c.client.AllowRebalance()
	}
}

// start works off one batch. Its partition is paused meanwhile, so the rest stays with Kafka.
func (c *consumer) start(ctx context.Context, fetched kgo.FetchTopicPartition) {
	p := c.partitions[fetched.Partition]
	if p == nil {
		p = new(partition)
		p.ctx, p.stop = context.WithCancel(ctx)
		c.partitions[fetched.Partition] = p
	}
	this := map[string][]int32{c.topic: {fetched.Partition}}
	if p.batch.Wait(); p.ctx.Err() != nil { // The last batch may have ended early, and none may pass it.
		return
	}
	c.client.PauseFetchPartitions(this)
	p.batch.Go(func() {
		defer c.client.ResumeFetchPartitions(this)
		if err := c.process(p.ctx, fetched.Records); err != nil && p.ctx.Err() == nil {
			c.fail(err)
		}
	})
}

// process marks each record once it is done, and returns early if ctx ends.
func (c *consumer) process(ctx context.Context, records []*kgo.Record) error {
	work, cancel := seawall.WithGrace(ctx, grace)
	defer cancel()
	for _, record := range records {
		if ctx.Err() != nil {
			return nil
		}
		err := c.pipeline.Run(work, func(ctx context.Context) error { return c.handle(ctx, record) })
		if err != nil && ctx.Err() != nil {
			return nil // The partition's next owner gets it.
		}
		if err != nil {
			dead := &kgo.Record{Topic: c.deadLetters, Key: record.Key, Value: record.Value, Headers: record.Headers}
			if stored := c.client.ProduceSync(work, dead).FirstErr(); stored != nil {
				return fmt.Errorf("storing a dead letter: %w", errors.Join(stored, err))
			}
		}
		c.client.MarkCommitRecords(record)
	}
	return nil
}

// release ends the waits of some partitions, and lets their running attempts finish.
func (c *consumer) release(_ context.Context, _ *kgo.Client, released map[string][]int32) {
	for _, number := range released[c.topic] {
		if p := c.partitions[number]; p != nil {
			p.stop()
			defer p.batch.Wait() // They finish together.
			delete(c.partitions, number)
		}
	}
}
