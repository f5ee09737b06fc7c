package seawall_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"sync/atomic"
	"testing/fstest"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/bulkhead"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/retry"
	"github.com/seawall-go/seawall/timeout"
)

func ExampleNew() {
	billing, err := seawall.New("billing", seawall.Config{
		Timeout:  &timeout.Config{Total: 2 * time.Second, Attempt: 500 * time.Millisecond},
		Retry:    &retry.Config{MaxAttempts: 3, BaseDelay: 100 * time.Millisecond, MaxDelay: time.Second},
		Breaker:  &breaker.Config{ConsecutiveFailures: 5, OpenFor: 10 * time.Second, Probes: 1},
		Bulkhead: &bulkhead.Config{MaxConcurrent: 64, MaxQueue: 128, MaxWait: 50 * time.Millisecond},
	})
	if err != nil {
		log.Fatal(err)
	}
	ping := func(context.Context) error { return errors.New("connection refused") }
	fmt.Println(billing.Run(context.Background(), ping))
	// Output: seawall "billing": no attempts left: attempt 3: connection refused
}

func ExampleDoOr() {
	search, err := seawall.New("search", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	recommend := func(context.Context) ([]string, error) { return nil, errors.New("connection refused") }
	popular := []string{"tea", "coffee"}

	res, err := seawall.DoOr(context.Background(), search, recommend, fallback.Value(popular))
	fmt.Println(res.Value, res.Degraded, err)
	// Output: [tea coffee] true <nil>
}

func ExampleDoHedged() {
	ctx := context.Background()
	var attempts atomic.Int32
	getQuote := func(ctx context.Context) (int, error) {
		if attempts.Add(1) == 1 { // The first attempt lands on a replica that hangs.
			<-ctx.Done()
			return 0, ctx.Err()
		}
		return 42, nil
	}

	cfg := seawall.Defaults()
	cfg.Hedge = &hedge.Config{Delay: 20 * time.Millisecond}
	prices, err := seawall.New("prices", cfg)
	if err != nil {
		log.Fatal(err)
	}
	quote, err := seawall.DoHedged(ctx, prices, getQuote)
	fmt.Println(quote, err)
	// Output: 42 <nil>
}

func ExampleHold() {
	storage, err := seawall.New("storage", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	files := fstest.MapFS{"report.txt": {Data: []byte("a long report")}}
	open := func(_ context.Context, name string) (io.ReadCloser, error) { return files.Open(name) }

	download := func(ctx context.Context, w io.Writer, name string) error {
		file, attempt, err := seawall.Hold(ctx, storage, func(ctx context.Context, _ *seawall.Attempt) (io.ReadCloser, error) {
			return open(ctx, name)
		})
		if err != nil {
			return err
		}
		defer func() { attempt.Release(err) }()
		defer file.Close()
		_, err = io.Copy(w, file)
		return err
	}

	if err := download(context.Background(), os.Stdout, "report.txt"); err != nil {
		log.Fatal(err)
	}
	// Output: a long report
}

func ExampleAtMostOnce() {
	payments, err := seawall.New("payments", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	attempts := 0
	charge := func(context.Context) error {
		if attempts++; attempts == 1 {
			return policy.Unsent(errors.New("connection refused")) // Safe to try again.
		}
		return errors.New("connection reset") // The card may have been charged.
	}

	fmt.Println(payments.Run(context.Background(), charge, seawall.AtMostOnce()))
	// Output: seawall "payments": attempt 2: connection reset (it may have taken effect)
}

func ExampleErrMaybeSent() {
	ctx := context.Background()
	payments, err := seawall.New("payments", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	charge := func(context.Context) error { return io.ErrUnexpectedEOF }

	err = payments.Run(ctx, charge, seawall.AtMostOnce())
	if errors.Is(err, seawall.ErrMaybeSent) {
		fmt.Println("look the charge up before you send it again")
	}
	// Output: look the charge up before you send it again
}

// An outer Pipeline does not repeat a function that has made a write.
func ExampleAtMostOnce_nested() {
	checkout, checkoutErr := seawall.New("checkout", seawall.Defaults())
	payments, paymentsErr := seawall.New("payments", seawall.Defaults())
	if err := errors.Join(checkoutErr, paymentsErr); err != nil {
		log.Fatal(err)
	}
	charges := 0

	err := checkout.Run(context.Background(), func(ctx context.Context) error {
		err := payments.Run(ctx, func(context.Context) error { charges++; return nil }, seawall.AtMostOnce())
		if err != nil {
			return err
		}
		return errors.New("the receipt could not be sent")
	})
	fmt.Println(charges, errors.Is(err, seawall.ErrMaybeSent))
	// Output: 1 true
}

// If reports hang, the default breaker and the adaptive limit still let logins through.
func ExampleRoute() {
	ctx := context.Background()
	shop, err := seawall.New("shop", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	buildReport := func(context.Context) error { return nil }
	logIn := func(context.Context) error { return nil }

	err = shop.Run(ctx, buildReport, seawall.Route("reports"))
	fmt.Println(err, shop.Run(ctx, logIn, seawall.Route("login")))
	// Output: <nil> <nil>
}

func ExampleWithTimeout() {
	ctx := context.Background()
	orders, err := seawall.New("orders", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	export := func(ctx context.Context) error {
		deadline, _ := ctx.Deadline()
		fmt.Println("time allowed:", time.Until(deadline).Round(time.Minute))
		return nil
	}

	err = orders.Run(ctx, export, seawall.WithTimeout(timeout.Config{Attempt: 5 * time.Minute}))
	if err != nil {
		log.Fatal(err)
	}
	// Output: time allowed: 5m0s
}

func ExampleError() {
	payments, err := seawall.New("payments", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	charge := func(context.Context) error { return io.ErrUnexpectedEOF }
	err = payments.Run(context.Background(), charge, seawall.AtMostOnce())

	if failed, ok := errors.AsType[*seawall.Error](err); ok && failed.MaybeSent {
		fmt.Println("ask", failed.Pipeline, "whether the charge went through")
	}
	fmt.Println(errors.Is(err, io.ErrUnexpectedEOF))
	// Output:
	// ask payments whether the charge went through
	// true
}

func ExampleConfig_classify() {
	cfg := seawall.Defaults()
	cfg.Classify = func(err error) error {
		if errors.Is(err, sql.ErrNoRows) {
			return policy.Permanent(err)
		}
		return err
	}
	replica, err := seawall.New("replica", cfg)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(replica.Run(context.Background(), func(context.Context) error { return sql.ErrNoRows }))
	// Output: seawall "replica": attempt 1: sql: no rows in result set
}

// Pipelines for two tables of one database share its connections.
func ExampleConfig_gates() {
	connections, err := bulkhead.New(bulkhead.Config{MaxConcurrent: 20, MaxWait: 100 * time.Millisecond})
	if err != nil {
		log.Fatal(err)
	}
	cfg := seawall.Defaults()
	cfg.Gates = []policy.Gate{connections}

	for _, name := range []string{"orders", "users"} {
		table, err := seawall.New(name, cfg)
		if err != nil {
			log.Fatal(err)
		}
		err = table.Run(context.Background(), func(context.Context) error {
			fmt.Println(name, "holds", connections.Snapshot().InFlight, "of 20")
			return nil
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// orders holds 1 of 20
	// users holds 1 of 20
}

func ExampleConfig_observer() {
	cfg := seawall.Defaults()
	cfg.Observer = func(_ context.Context, event policy.Event) {
		if event.Kind == policy.EventRetry {
			fmt.Printf("%s: attempt %d %v\n", event.Name, event.Attempt, event.Outcome)
		}
	}
	billing, err := seawall.New("billing", cfg)
	if err != nil {
		log.Fatal(err)
	}
	_ = billing.Run(context.Background(), func(context.Context) error { return io.ErrUnexpectedEOF })
	// Output:
	// billing: attempt 1 failed
	// billing: attempt 2 failed
}

func ExampleConfig_Validate() {
	cfg := seawall.Config{
		Timeout: &timeout.Config{Total: time.Second, Attempt: 5 * time.Second},
		Breaker: &breaker.Config{FailureRate: 50},
	}
	fmt.Println(cfg.Validate())
	// Output:
	// Timeout.Attempt is 5s, longer than Timeout.Total (1s), so it could never apply; lower it or raise Timeout.Total
	// Breaker.FailureRate is 50; use a fraction from 0 to 1, such as 0.5 for 50%
}

func ExamplePipeline_Update() {
	billing, err := seawall.New("billing", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}

	cfg := billing.Config()
	cfg.Timeout.Attempt = 2 * time.Second
	err = billing.Update(cfg)

	fmt.Println(billing.Snapshot().Timeout.Attempt, err)
	// Output: 2s <nil>
}

func ExamplePipeline_Disable() {
	billing, err := seawall.New("billing", seawall.Defaults())
	if err != nil {
		log.Fatal(err)
	}
	ping := func(context.Context) error { return nil }

	billing.Disable("migration")
	fmt.Println(billing.Run(context.Background(), ping))
	billing.Enable()
	fmt.Println(billing.Run(context.Background(), ping))
	// Output:
	// seawall "billing": disabled for "migration"
	// <nil>
}

func ExamplePipeline_Snapshot() {
	billing, err := seawall.New("billing", seawall.Config{Breaker: &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Minute}})
	if err != nil {
		log.Fatal(err)
	}
	for range 10 {
		_ = billing.Run(context.Background(), func(context.Context) error { return io.ErrUnexpectedEOF })
	}

	s := billing.Snapshot()
	fmt.Println(s.Breaker.State, s.Calls[policy.Failed], s.Refusals[policy.ByBreaker])
	// Output: open 5 5
}

func ExampleLogTo() {
	withoutTime := func(_ []string, attr slog.Attr) slog.Attr {
		if attr.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return attr
	}
	logger := slog.New(slog.NewTextHandler(os.Stdout, &slog.HandlerOptions{Level: slog.LevelWarn, ReplaceAttr: withoutTime}))
	billing, err := seawall.New("billing", seawall.Config{
		Breaker:  &breaker.Config{ConsecutiveFailures: 5, OpenFor: time.Minute},
		Observer: seawall.LogTo(logger),
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 1000 {
		_ = billing.Run(context.Background(), func(context.Context) error { return io.ErrUnexpectedEOF })
	}
	// Output: level=WARN msg="seawall: breaker opened" pipeline=billing reason="5 failures in a row" for=1m0s
}

func ExampleRegistry() {
	pipelines := seawall.NewRegistry()
	if err := pipelines.Apply(map[string]seawall.Config{"search": seawall.Defaults(), "billing": seawall.Defaults()}); err != nil {
		log.Fatal(err)
	}
	for _, p := range pipelines.All() {
		fmt.Println(p.Name(), p.Breaker().State())
	}
	// Output:
	// billing closed
	// search closed
}
