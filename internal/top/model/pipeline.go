package model

import (
	"context"

	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/internal/base/jitter"
	"github.com/seawall-go/seawall/policy"
)

// NewPipeline returns a Pipeline whose jitter is fixed by seed. cfg must be valid.
func NewPipeline(cfg seawall.Config, seed uint64) (pipeline *seawall.Pipeline) {
	var err error
	jitter.Seeded(seed, func() { pipeline, err = seawall.New("dependency", cfg) })
	if err != nil {
		panic(err)
	}
	return pipeline
}

// Through returns a Handler that calls next through pipeline.
func Through(pipeline *seawall.Pipeline, hedged bool, next Handler) Handler {
	if hedged {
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
}

// defended puts next behind pipeline as the middleware does. Like a server, it
// sees no deadline, but hears when its caller hangs up.
func defended(pipeline *seawall.Pipeline, next Handler) Handler {
	return func(ctx context.Context, call Call) error {
		served, hangUp := context.WithCancel(context.WithoutCancel(ctx))
		defer hangUp()
		defer context.AfterFunc(ctx, hangUp)()
		err := pipeline.Run(served, func(ctx context.Context) error { return next(ctx, call) }, seawall.Inbound(""))
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case policy.IsShed(err):
			return policy.Shed(errServer)
		}
		return errServer
	}
}
