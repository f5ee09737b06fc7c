// Package scenario plays outages against resilience libraries, on the model that
// seawalltest uses too. [Suite] lists the scenarios with the floors that seawall
// must meet.
package scenario

import (
	"testing"

	"github.com/seawall-go/seawall/internal/top/model"
)

// A Scenario is the model's, with the methods that build the suite.
type Scenario model.Scenario

// The model's other types.
//
//nolint:revive // Each is described there.
type (
	Call       = model.Call
	Conditions = model.Conditions
	Handler    = model.Handler
	Library    = model.Library
	Link       = model.Link
	Result     = model.Result
	Second     = model.Second
	Shape      = model.Shape
)

var scale = model.Scale

// Run is [model.Run].
func Run(t *testing.T, s Scenario, lib Library, seed uint64) Result {
	t.Helper()
	return model.Run(t, model.Scenario(s), lib, seed)
}

// Play is [model.Play].
func Play(s Scenario, lib Library, seed uint64) Result {
	return model.Play(model.Scenario(s), lib, seed)
}

func (s *Scenario) capacity(c *Conditions) float64 { return (*model.Scenario)(s).Capacity(c) }
