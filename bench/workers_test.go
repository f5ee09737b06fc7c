package bench

// These run last, by the name of the file. Once a program has used WithWaiting or
// WithCost, every call searches its context for them.

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/policy"
	"github.com/seawall-go/seawall/ratelimit"
	"github.com/seawall-go/seawall/seawallsql"
)

// within returns c with each call's context passed through mark.
func within(mark func(context.Context) context.Context, c contender) contender {
	return contender{c.name, func(b *testing.B) runner {
		run := c.build(b)
		return func(ctx context.Context, fn func(context.Context) error) error { return run(mark(ctx), fn) }
	}}
}

type waitingTransport struct{ http.RoundTripper }

func (t waitingTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	return t.RoundTripper.RoundTrip(req.WithContext(policy.WithWaiting(req.Context())))
}

// BenchmarkWaiting is a call that may wait, on a dependency that is well.
func BenchmarkWaiting(b *testing.B) {
	contenders := []contender{within(policy.WithWaiting, pipelineOf("seawall", seawall.Defaults())), pipelineOf("not-waiting", seawall.Defaults())}
	contest(b, "Run", workload{callback: calling(watch)}, contenders...)
	contest(b, "Run-parallel", workload{callback: calling(watch), parallel: true}, contenders...)
	contestTransports(b, "Transport", httpLoad{method: http.MethodGet, download: 100, status: statusOK},
		transportContender{"seawall", func(base http.RoundTripper) http.RoundTripper { return waitingTransport{seawallTransport.wrap(base)} }},
		transportContender{"not-waiting", seawallTransport.wrap})
}

// BenchmarkEach times a whole batch, beside an errgroup around the pipeline made by hand.
func BenchmarkEach(b *testing.B) {
	for _, size := range []int{10, 10_000} {
		items := make([]int, size)
		contest(b, fmt.Sprint("items=", size), workload{callback: calling(watch)},
			contender{"seawall", func(*testing.B) runner {
				p := built(seawall.New("bench", usualStack.config()))
				return func(ctx context.Context, fn func(context.Context) error) error {
					return seawall.Each(ctx, p, slices.Values(items), func(ctx context.Context, _ int) error { return fn(ctx) }, seawall.Batch[int]{})
				}
			}},
			contender{"by-hand", func(b *testing.B) runner {
				run := usualStack.byHand(b)
				return func(ctx context.Context, fn func(context.Context) error) error {
					var group errgroup.Group
					group.SetLimit(concurrency)
					for range items {
						group.Go(func() error { return run(ctx, fn) })
					}
					return group.Wait()
				}
			}})
	}
}

// BenchmarkCost is a limit that no caller can reach. Each call states its cost anew.
func BenchmarkCost(b *testing.B) {
	limit := ratelimit.Config{Rate: 1e9, Burst: 1e9}
	limited := usualStack.config()
	limited.RateLimit = &limit
	for _, cost := range []int{2, 50} {
		withCost := func(ctx context.Context) context.Context { return ratelimit.WithCost(ctx, cost) }
		contest(b, fmt.Sprint("alone/cost=", cost), workload{callback: calling(succeed)},
			within(withCost, contender{"seawall", func(*testing.B) runner { return built(ratelimit.New(limit)).Run }}),
			contender{"x-time-rate", func(*testing.B) runner {
				l := rate.NewLimiter(rate.Limit(limit.Rate), limit.Burst)
				return func(ctx context.Context, fn func(context.Context) error) error {
					if !l.AllowN(time.Now(), cost) {
						return errUnavailable
					}
					return fn(ctx)
				}
			}})
		contest(b, fmt.Sprint("Run/cost=", cost), workload{callback: calling(watch)},
			within(withCost, pipelineOf("seawall", limited)), pipelineOf("no-cost", limited))
	}
}

// A stubDatabase answers at once. It is its own connector, connection and transaction.
type stubDatabase struct{}

func (d stubDatabase) Connect(context.Context) (driver.Conn, error) { return d, nil }
func (d stubDatabase) Begin() (driver.Tx, error)                    { return d, nil }
func (stubDatabase) Driver() driver.Driver                          { return nil }
func (stubDatabase) Prepare(string) (driver.Stmt, error)            { return nil, errors.ErrUnsupported }
func (stubDatabase) Close() error                                   { return nil }
func (stubDatabase) Commit() error                                  { return nil }
func (stubDatabase) Rollback() error                                { return nil }

func (stubDatabase) ExecContext(context.Context, string, []driver.NamedValue) (driver.Result, error) {
	return driver.RowsAffected(1), nil
}

// BenchmarkTx sets a transaction beside the same one inside the pipeline made by hand, and alone.
func BenchmarkTx(b *testing.B) {
	db := sql.OpenDB(stubDatabase{})
	defer db.Close()
	for _, statements := range []int{1, 100} {
		write := func(ctx context.Context, tx *sql.Tx) (err error) {
			for i := 0; err == nil && i < statements; i++ {
				_, err = tx.ExecContext(ctx, "UPDATE stock SET count = count - 1")
			}
			return err
		}
		transact := func(ctx context.Context) error {
			tx, err := db.BeginTx(ctx, nil)
			if err != nil {
				return err
			}
			if err := write(ctx, tx); err != nil {
				return errors.Join(err, tx.Rollback())
			}
			return tx.Commit()
		}
		contest(b, fmt.Sprint("statements=", statements), workload{callback: calling(transact)},
			contender{"seawall", func(*testing.B) runner {
				p := built(seawall.New("bench", seawallsql.Defaults()))
				return func(ctx context.Context, _ func(context.Context) error) error {
					return seawallsql.Tx(ctx, p, db, nil, write)
				}
			}},
			contender{"by-hand", usualStack.byHand},
			contender{"none", func(*testing.B) runner {
				return func(ctx context.Context, fn func(context.Context) error) error { return fn(ctx) }
			}})
	}
}
