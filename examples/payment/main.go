// Payment fails over to a second provider, and never charges a card twice.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
)

func pay(ctx context.Context, primary, backup *provider) string {
	res, err := seawall.DoOr(ctx, primary.pipeline, primary.charge,
		seawall.Failover(backup.pipeline, backup.charge), seawall.AtMostOnce())

	failed, _ := errors.AsType[*seawall.Error](err)
	switch {
	case err == nil:
		return "paid at " + res.Value
	case errors.Is(err, errDeclined):
		return "declined"
	case failed != nil && failed.MaybeSent:
		// Hold the order as pending until that provider says what happened.
		return "unknown, ask " + failed.Pipeline
	}
	return "not charged, try later"
}

var (
	errDeclined = policy.Permanent(errors.New("card declined"))
	// Mark an error Unsent only with proof that no byte of the request left.
	errUnreachable = policy.Unsent(errors.New("connection refused"))
	errReplyLost   = errors.New("connection reset")
)

// A provider stands in for a payment API.
type provider struct {
	pipeline *seawall.Pipeline
	fault    error
	charges  int
}

func (p *provider) charge(context.Context) (string, error) {
	if p.fault == nil || errors.Is(p.fault, errReplyLost) {
		p.charges++
	}
	return p.pipeline.Name(), p.fault
}

func run(ctx context.Context, out io.Writer) error {
	primaryPipeline, primaryErr := seawall.New("primary", seawall.Defaults())
	backupPipeline, backupErr := seawall.New("backup", seawall.Defaults())
	if err := errors.Join(primaryErr, backupErr); err != nil {
		return err
	}
	for _, faults := range [][2]error{
		{nil, nil},
		{errUnreachable, nil},
		{errDeclined, nil},
		{errReplyLost, nil},
		{errUnreachable, errReplyLost},
	} {
		primary, backup := &provider{pipeline: primaryPipeline, fault: faults[0]}, &provider{pipeline: backupPipeline, fault: faults[1]}
		status := pay(ctx, primary, backup)
		fmt.Fprintf(out, "faults %v: %s; charges: %d\n", faults, status, primary.charges+backup.charges)
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
