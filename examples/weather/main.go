// Weather shows the last reading, with its age, while the station is down, and
// stops once that reading is too old to be of use.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/breaker"
	"github.com/seawall-go/seawall/fallback"
	"github.com/seawall-go/seawall/timeout"
)

// maxAge is short so that the program ends soon. A real one might be an hour.
const maxAge = 3 * time.Second

type weather struct {
	station  *seawall.Pipeline
	readings *fallback.Cache[string, float64]
	fetches  fallback.Group[string, float64]
	read     func(ctx context.Context, city string) (float64, error)
}

func (w *weather) report(ctx context.Context, city string) string {
	// Everyone who asks about one city at one time shares one request.
	res, err := w.fetches.DoOr(ctx, city, func(ctx context.Context) (float64, error) {
		return seawall.Do(ctx, w.station, func(ctx context.Context) (float64, error) { return w.read(ctx, city) })
	}, w.readings.For(city))
	switch {
	case err != nil:
		return city + ": no recent reading"
	case res.Degraded:
		return fmt.Sprintf("%s: %.1f °C, %v ago", city, res.Value, res.Age.Round(time.Second))
	}
	return fmt.Sprintf("%s: %.1f °C", city, res.Value)
}

func run(ctx context.Context, out io.Writer) error {
	station, err := seawall.New("station", seawall.Config{Timeout: &timeout.Config{Total: time.Second}, Breaker: &breaker.Config{}})
	if err != nil {
		return err
	}
	readings, err := fallback.NewCache[string, float64](fallback.CacheConfig{MaxAge: maxAge})
	if err != nil {
		return err
	}
	w := &weather{station: station, readings: readings}

	w.read = func(context.Context, string) (float64, error) { return 4.5, nil }
	fmt.Fprintln(out, w.report(ctx, "Oslo"))

	w.read = func(context.Context, string) (float64, error) { return 0, errors.New("station offline") }
	for range 2 {
		time.Sleep(2 * time.Second)
		fmt.Fprintln(out, w.report(ctx, "Oslo"))
	}
	return nil
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
