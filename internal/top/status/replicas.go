package status

import (
	"fmt"

	"github.com/seawall-go/seawall/replica"
)

const mostMembers = 20

type replicasReport struct {
	States  map[string]int `json:"states"`
	Members []memberReport `json:"members"`
}

type memberReport struct {
	Name     string  `json:"name"`
	State    string  `json:"state"`
	Latency  float64 `json:"latency_seconds,omitzero"`
	InFlight int     `json:"in_flight"`
	Attempts uint64  `json:"attempts"`
	Failures uint64  `json:"failures"`
}

func replicasOf(s *replica.Snapshot) *replicasReport {
	r := &replicasReport{States: map[string]int{}}
	for i := range s.Members {
		r.States[s.Members[i].State.String()]++
	}
	for _, m := range s.Worst(mostMembers) {
		r.Members = append(r.Members, memberReport{m.Name, m.State.String(), m.Latency.Seconds(), m.InFlight, m.Attempts, m.Failures})
	}
	return r
}

// badMembers leaves out slow ones, which may simply be further away.
func badMembers(s *replica.Snapshot) int {
	if s == nil {
		return 0
	}
	return s.Count(replica.Failing) + s.Count(replica.Out)
}

func membersSummary(s *replica.Snapshot) string {
	worst, others := s.Worst(1)[0], ""
	if n := badMembers(s) - 1; n > 0 {
		others = fmt.Sprintf(", and %d more", n)
	}
	return fmt.Sprintf("Of %d members, %s is %s%s. Calls go to the rest.", len(s.Members), worst.Name, worst.State, others)
}
