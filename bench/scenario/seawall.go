package scenario

import (
	"context"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/jitter"
)

// Seawall is seawall.Defaults with the attempt timeout set.
var Seawall = Library{Name: "seawall", Connect: func(link Link, next Handler) Handler {
	pipeline := NewPipeline(link)
	if link.Hedged {
		return func(ctx context.Context, call Call) error {
			_, err := seawall.DoHedged(ctx, pipeline, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, next(ctx, call)
			})
			return err
		}
	}
	return func(ctx context.Context, call Call) error {
		return pipeline.Run(ctx, func(ctx context.Context) error { return next(ctx, call) })
	}
}}

// NewPipeline returns the one configuration that every scenario uses.
func NewPipeline(link Link) *seawall.Pipeline {
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt = link.Timeout
	cfg.Timeout.Total = max(cfg.Timeout.Total, maxAttempts*link.Timeout)
	if link.Hedged {
		cfg.Hedge = &hedge.Config{}
	}
	var pipeline *seawall.Pipeline
	var err error
	jitter.Seeded(link.Seed, func() { pipeline, err = seawall.New("dependency", cfg) })
	if err != nil {
		panic(err)
	}
	return pipeline
}
