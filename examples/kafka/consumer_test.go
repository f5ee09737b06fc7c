package main

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

const partitions, perPartition = 4, 200

// A world is a broker with a full topic, and a mail service that takes 100 ms.
type world struct {
	t       *testing.T
	cluster *kfake.Cluster
	opts    []kgo.Opt

	mu     sync.Mutex
	isDown bool
	poison string              // The value of a record that always fails.
	sent   [partitions][]int64 // Offsets, in the order of sending.
	by     map[string]int      // How many each consumer sent.
}

func inWorld(t *testing.T, test func(*testing.T, *world)) {
	synctest.Test(t, func(t *testing.T) {
		network := new(kfake.VirtualNetwork)
		cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.Ports(9092), kfake.ListenFn(network.Listen), kfake.SeedTopics(partitions, "mail", "mail-dead"))
		require.NoError(t, err)
		defer cluster.Close()
		w := &world{t: t, cluster: cluster, by: map[string]int{}, opts: []kgo.Opt{kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.Dialer(network.DialContext)}}

		producer := w.client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
		defer producer.Close()
		var records []*kgo.Record
		for i := range int32(partitions * perPartition) {
			records = append(records, &kgo.Record{Topic: "mail", Partition: i % partitions, Value: []byte(strconv.Itoa(int(i)))})
		}
		for chunk := range slices.Chunk(records, 100) {
			require.NoError(t, producer.ProduceSync(t.Context(), chunk...).FirstErr())
		}
		test(t, w)
	})
}

func (w *world) client(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, w.opts...)...)
	require.NoError(w.t, err)
	return client
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) setDown(isDown bool) { w.locked(func() { w.isDown = isDown }) }

// join starts a consumer, which fetches a partition in several batches. stop returns its error.
func (w *world) join(name, deadLetters string) (stop func() error) {
	mail, err := seawall.New("mail", seawall.Defaults())
	require.NoError(w.t, err)
	c := &consumer{topic: "mail", deadLetters: deadLetters, pipeline: mail, handle: func(ctx context.Context, record *kgo.Record) (err error) {
		w.locked(func() {
			switch {
			case w.isDown:
				err = policy.Unsent(errors.New("connection refused"))
			case string(record.Value) == w.poison:
				err = errors.New("HTTP 500")
			default:
				w.sent[record.Partition] = append(w.sent[record.Partition], record.Offset)
				w.by[name]++
			}
		})
		time.Sleep(100 * time.Millisecond)
		return cmp.Or(ctx.Err(), err)
	}}
	ctx, cancel := context.WithCancel(w.t.Context())
	done := make(chan error)
	go func() {
		done <- c.run(ctx, append([]kgo.Opt{kgo.ConsumerGroup("mailer"), kgo.FetchMaxPartitionBytes(500)}, w.opts...)...)
	}()
	return func() error {
		cancel()
		return <-done
	}
}

func (w *world) committed() (offsets [partitions]int64) {
	for number, commit := range w.cluster.GroupInfo("mailer").Commits["mail"] {
		offsets[number] = commit.Offset
	}
	return offsets
}

// assertCommittedWhatWasSent needs a topic with no poison.
func (w *world) assertCommittedWhatWasSent() {
	committed := w.committed()
	w.locked(func() {
		for number, sent := range w.sent {
			assert.NotEmpty(w.t, sent)
			assert.Less(w.t, len(sent), perPartition)
			assert.EqualValues(w.t, len(sent), committed[number])
		}
	})
}

// assertAllDone checks that each record but the poison was sent once, in order, and that all are committed.
func (w *world) assertAllDone() {
	for number, sent := range w.sent {
		var want []int64
		for offset := range perPartition {
			if strconv.Itoa(offset*partitions+number) != w.poison {
				want = append(want, int64(offset))
			}
		}
		assert.Equal(w.t, want, sent)
		assert.EqualValues(w.t, perPartition, w.committed()[number])
	}
}

func TestAnOutageLosesNothingAndCommitsNothingAhead(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		stop := w.join("a", "mail-dead")
		time.Sleep(10 * time.Second)
		w.setDown(true)
		time.Sleep(10 * time.Minute)
		w.assertCommittedWhatWasSent()
		w.setDown(false)
		time.Sleep(time.Minute)
		require.NoError(t, stop())
		w.assertAllDone()
	})
}

func TestAPoisonMessageBecomesADeadLetter(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.poison = "123"
		stop := w.join("a", "mail-dead")
		time.Sleep(time.Minute)
		require.NoError(t, stop())
		w.assertAllDone()

		reader := w.client(kgo.ConsumeTopics("mail-dead"))
		defer reader.Close()
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		dead := reader.PollFetches(ctx).Records()
		require.Len(t, dead, 1)
		assert.Equal(t, "123", string(dead[0].Value))
	})
}

func TestADeadLetterThatCannotBeStoredIsNotCommitted(t *testing.T) {
	inWorld(t, func(t *testing.T, w *world) {
		w.poison = "40" // Offset 10 of partition 0.
		stop := w.join("a", "no-such-topic")
		time.Sleep(5 * time.Minute)
		require.ErrorContains(t, stop(), "storing a dead letter")
		assert.EqualValues(t, 10, w.committed()[0])
	})
}

func TestARebalanceRepeatsNothing(t *testing.T) {
	for name, isDown := range map[string]bool{"when all is well": false, "in an outage": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				stopA := w.join("a", "mail-dead")
				time.Sleep(5 * time.Second)
				w.setDown(isDown)
				stopB := w.join("b", "mail-dead")
				time.Sleep(3 * time.Minute)
				w.setDown(false)
				time.Sleep(time.Minute)
				require.NoError(t, errors.Join(stopA(), stopB()))
				w.assertAllDone()
				assert.Positive(t, w.by["b"])
			})
		})
	}
}

func TestAShutdownCommitsWhatIsDoneAndLeavesTheRest(t *testing.T) {
	for name, isDown := range map[string]bool{"when all is well": false, "in an outage": true} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(t *testing.T, w *world) {
				stop := w.join("a", "mail-dead")
				time.Sleep(7 * time.Second)
				w.setDown(isDown)
				time.Sleep(1050 * time.Millisecond)
				start := time.Now()
				require.NoError(t, stop())
				assert.Less(t, time.Since(start), time.Second)
				w.assertCommittedWhatWasSent()

				w.setDown(false)
				stop = w.join("b", "mail-dead")
				time.Sleep(time.Minute)
				require.NoError(t, stop())
				w.assertAllDone()
			})
		})
	}
}
