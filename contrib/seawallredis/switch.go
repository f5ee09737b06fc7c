package seawallredis

import (
	"time"

	"github.com/seawall-go/seawall"
)

var switchScript = newScript("switch")

// A position is how a kill switch is set.
type position struct {
	Disabled bool   `json:"disabled"`
	Reason   string `json:"reason"`
}

// A setting is a position and when, by Redis's clock, it was chosen. The latest
// wins. Every instance offers the latest that it knows, so the switch outlives a
// flush or a failover, and a repeated write cannot undo a later one.
type setting struct {
	position
	Version int64 `json:"version"`
}

// A sharedSwitch keeps a Pipeline's kill switch in step with the fleet's.
type sharedSwitch struct {
	pipeline *seawall.Pipeline
	keys     []string

	known     setting
	unsent    bool
	seen      position  // The Pipeline's, at the last look.
	changedAt time.Time // When its user changed it, until that has a version.
}

func newSharedSwitch(f *Fleet, p *seawall.Pipeline) *sharedSwitch {
	return &sharedSwitch{pipeline: p, keys: f.config.keys(p.Name(), "switch")}
}

func (s *sharedSwitch) look() {
	now := s.pipeline.Snapshot()
	if own := (position{now.Disabled, now.DisabledReason}); own != s.seen {
		s.seen, s.changedAt = own, time.Now()
	}
}

type switchAnswer struct {
	setting
	Now int64 `json:"now"`
}

func (s *sharedSwitch) ask() *request {
	s.look()
	r := newRequest(switchScript, s.keys, s.known, s.hear)
	r.quiet, r.version = !s.unsent && s.changedAt.IsZero(), s.known.Version
	return r
}

func (s *sharedSwitch) hear(fleet switchAnswer) (again bool) {
	s.look()
	if !s.changedAt.IsZero() {
		// A change made out of touch keeps its age, and yields to a later one.
		version := max(fleet.Now-time.Since(s.changedAt).Milliseconds(), s.known.Version+1)
		s.changedAt = time.Time{}
		if version > fleet.Version {
			s.known, s.unsent = setting{s.seen, version}, true
			return true
		}
	}
	s.known, s.unsent = fleet.setting, false
	if s.seen == fleet.position {
		return false
	}
	if s.seen = fleet.position; fleet.Disabled {
		s.pipeline.Disable(fleet.Reason)
	} else {
		s.pipeline.Enable()
	}
	return false
}

func (s *sharedSwitch) alone() {}
