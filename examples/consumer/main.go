// Consumer works off a queue whose broker gives up on a message after five
// deliveries. The mail service goes down for a while, and no good message is lost.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/seawall-go/seawall"
)

// consume is one worker. It returns soon after ctx ends.
func consume(ctx context.Context, mail *seawall.Pipeline, queue *broker, send func(context.Context, message) error) {
	work, cancel := seawall.WithGrace(ctx, 20*time.Second)
	defer cancel()
	for mail.Ready(work) == nil { // In an outage, messages stay with the broker.
		m, ok := queue.receive(ctx)
		if !ok {
			return
		}
		switch err := mail.Run(work, func(ctx context.Context) error { return send(ctx, m) }); {
		case err == nil:
			queue.acknowledge()
		case ctx.Err() != nil: // We are shutting down.
			queue.handBack(m)
		default:
			queue.reject(m)
		}
	}
}

type message struct{ id, deliveries int }

// A broker stands in for SQS, RabbitMQ or the like.
type broker struct {
	messages    chan message
	unsettled   sync.WaitGroup
	deadLetters chan int
}

func newBroker(messages int) *broker {
	b := &broker{messages: make(chan message, messages), deadLetters: make(chan int, messages)}
	b.unsettled.Add(messages)
	for id := range messages {
		b.messages <- message{id: id}
	}
	return b
}

func (b *broker) receive(ctx context.Context) (message, bool) {
	select {
	case m := <-b.messages:
		m.deliveries++
		return m, true
	case <-ctx.Done():
		return message{}, false
	}
}

func (b *broker) acknowledge() { b.unsettled.Done() }

func (b *broker) handBack(m message) {
	m.deliveries--
	b.messages <- m
}

func (b *broker) reject(m message) {
	if m.deliveries < 5 {
		b.messages <- m
		return
	}
	b.deadLetters <- m.id
	b.unsettled.Done()
}

func run(ctx context.Context, out io.Writer) error {
	const messages, workers, poison = 2000, 20, 1234
	mail, err := seawall.New("mail", seawall.Defaults())
	if err != nil {
		return err
	}
	queue := newBroker(messages)

	var sent atomic.Int32
	start := time.Now()
	send := func(_ context.Context, m message) error {
		time.Sleep(10 * time.Millisecond)
		if now := time.Since(start); m.id == poison || now > 300*time.Millisecond && now < 5*time.Second {
			return errors.New("HTTP 500")
		}
		sent.Add(1)
		return nil
	}

	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	for range workers {
		wg.Go(func() { consume(ctx, mail, queue, send) })
	}
	time.Sleep(3 * time.Second)
	fmt.Fprintln(out, "in the outage, workers wait:", mail.Snapshot().Waiting > 0)
	queue.unsettled.Wait()
	stop()
	wg.Wait()

	fmt.Fprintln(out, "sent:", sent.Load())
	close(queue.deadLetters)
	for id := range queue.deadLetters {
		fmt.Fprintln(out, "dead letter:", id)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
