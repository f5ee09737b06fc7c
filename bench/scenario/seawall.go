package scenario

import (
	"github.com/seawall-go/seawall"
	"github.com/seawall-go/seawall/hedge"
	"github.com/seawall-go/seawall/internal/top/model"
)

// Seawall is seawall.Defaults with the attempt timeout set.
var Seawall = Library{Name: "seawall", Connect: func(link Link, next Handler) Handler {
	return model.Through(NewPipeline(link), link.Hedged, next)
}}

// NewPipeline returns the one configuration that every scenario uses.
func NewPipeline(link Link) *seawall.Pipeline {
	cfg := seawall.Defaults()
	cfg.Timeout.Attempt = link.Timeout
	cfg.Timeout.Total = max(cfg.Timeout.Total, maxAttempts*link.Timeout)
	if link.Hedged {
		cfg.Hedge = &hedge.Config{}
	}
	return model.NewPipeline(cfg, link.Seed)
}
