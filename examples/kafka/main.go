// Kafka consumes the topic "mail" with franz-go, each partition in order. It waits out
// an outage, moves a poison message to "mail-dead", and commits only what is done, also
// in a rebalance or a shutdown. After a crash, the last few seconds are handled again.
//
//	go run . -brokers localhost:9092
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/seawall-go/seawall"
)

// send stands in for the mail service. Mark its errors, as docs/workers.md describes.
func send(_ context.Context, record *kgo.Record) error {
	_, err := fmt.Printf("sent %q\n", record.Value)
	return err
}

func run(brokers []string) error {
	mail, err := seawall.New("mail", seawall.Defaults())
	if err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	c := &consumer{topic: "mail", deadLetters: "mail-dead", pipeline: mail, handle: send}
	return c.run(ctx, kgo.SeedBrokers(brokers...), kgo.ConsumerGroup("mailer"))
}

func main() {
	brokers := flag.String("brokers", "localhost:9092", "the brokers' addresses, with commas between them")
	flag.Parse()
	if err := run(strings.Split(*brokers, ",")); err != nil {
		log.Fatal(err)
	}
}
