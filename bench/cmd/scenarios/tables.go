package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/seawall-go/seawall/bench/scenario"
)

func (r *report) row(cells ...string) { fmt.Fprintf(r.tables, "| %s |\n", strings.Join(cells, " | ")) }

func (r *report) header(cells ...string) {
	fmt.Fprintln(r.tables)
	r.row(cells...)
	fmt.Fprintf(r.tables, "|%s\n", strings.Repeat("---|", len(cells)))
}

// writeSuite prints one row for each case, and draws those that have a picture.
func (r *report) writeSuite(t *testing.T) error {
	cases := slices.DeleteFunc(scenario.Suite(), func(c scenario.Case) bool { return !r.only.MatchString(c.Name) })
	if len(cases) == 0 {
		return nil
	}
	titles := []string{"Scenario", "Measure"}
	for _, lib := range libraries {
		titles = append(titles, lib.Name)
	}
	r.header(append(titles, "Floor", "Goal")...)

	for i, c := range cases {
		r.announce(c.Name, i, len(cases))
		cells := []string{c.Name, eachCheck(c, func(check scenario.Check) string { return check.Name })}
		results := make([][]scenario.Result, len(libraries))
		for j, lib := range libraries {
			results[j] = c.Run(t, lib, r.firstSeed)
			cells = append(cells, eachCheck(c, func(check scenario.Check) string { return check.Format(check.Of(results[j])) }))
		}
		ours := results[len(results)-1]
		r.row(append(cells,
			eachCheck(c, func(check scenario.Check) string { return target(check.Measure, check.Floor, ours) }),
			eachCheck(c, func(check scenario.Check) string { return target(check.Measure, check.Goal, ours) }))...)
		if err := r.draw(c.Scenario, results); err != nil {
			return err
		}
	}
	return nil
}

func eachCheck(c scenario.Case, text func(scenario.Check) string) string {
	texts := make([]string, len(c.Checks))
	for i, check := range c.Checks {
		texts[i] = cmp.Or(text(check), "–")
	}
	return strings.Join(texts, "; ")
}

func target(m scenario.Measure, figure float64, results []scenario.Result) string {
	if math.IsNaN(figure) || m.Meets(m.Of(results), figure) {
		return m.Format(figure)
	}
	return m.Format(figure) + " (missed)"
}

// writeVariations prints, for each kind of trouble, the mean over random servers
// and each library's worst one, where that differs.
func (r *report) writeVariations(t *testing.T) {
	variations := slices.DeleteFunc(scenario.Variations(), func(v scenario.Variation) bool { return !r.only.MatchString(v.Name) })
	if len(variations) == 0 || r.servers <= 0 {
		return
	}
	peer, ours := scenario.Failsafe, scenario.Seawall
	r.header("Trouble", "Servers", peer.Name, ours.Name)

	for i, v := range variations {
		r.announce(v.Name+", on random servers", i, len(variations))
		scenarios := make([]scenario.Scenario, r.servers)
		peers, our := make([]scenario.Result, r.servers), make([]scenario.Result, r.servers)
		for j := range scenarios {
			seed := r.firstSeed + uint64(j)
			scenarios[j] = v.Scenario(seed)
			peers[j], our[j] = scenario.Run(t, scenarios[j], peer, seed), scenario.Run(t, scenarios[j], ours, seed)
		}
		figure := func(results []scenario.Result) string { return v.Check.Format(v.Check.Of(results)) }
		r.row(v.Name+": "+v.Check.Name, fmt.Sprint("Mean of ", r.servers), figure(peers), figure(our))
		worstFor := func(lib scenario.Library, results []scenario.Result) {
			if j := worst(v.Check.Measure, results); figure(results[j:j+1]) != figure(results) {
				r.row("", "Worst for "+lib.Name+": "+scenarios[j].Name, figure(peers[j:j+1]), figure(our[j:j+1]))
			}
		}
		worstFor(ours, our)
		worstFor(peer, peers)
	}
}

func worst(m scenario.Measure, results []scenario.Result) (index int) {
	for i := range results {
		if !m.Meets(m.Of(results[i:i+1]), m.Of(results[index:index+1])) {
			index = i
		}
	}
	return index
}
