package main

import (
	"cmp"
	"fmt"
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
	r.header(titles...)

	for i, c := range cases {
		r.announce(c.Name, i, len(cases))
		cells := []string{c.Name, eachCheck(c, func(check scenario.Check) string { return check.Name })}
		results := make([][]scenario.Result, len(libraries))
		for j, lib := range libraries {
			results[j] = c.Run(t, lib, r.firstSeed)
			cells = append(cells, eachCheck(c, func(check scenario.Check) string { return check.Format(check.Of(results[j])) }))
		}
		r.row(cells...)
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

// writeVariations prints, for each kind of trouble, how each library does on random
// servers: how many healthy ones it harms, or its mean goodput on the others.
func (r *report) writeVariations(t *testing.T) {
	variations := slices.DeleteFunc(scenario.Variations(), func(v scenario.Variation) bool { return !r.only.MatchString(v.Name) })
	if len(variations) == 0 || r.servers <= 0 {
		return
	}
	compared := []scenario.Library{scenario.Failsafe, scenario.Seawall}
	r.header("Trouble", "Measure", compared[0].Name, compared[1].Name)

	for i, v := range variations {
		r.announce(v.Name+", on random servers", i, len(variations))
		cells := []string{v.Name, fmt.Sprint("goodput, mean of ", r.servers)}
		if v.Healthy {
			cells[1] = fmt.Sprint("servers harmed, of ", r.servers)
		}
		for _, lib := range compared {
			cells = append(cells, r.onRandomServers(t, v, lib))
		}
		r.row(cells...)
	}
}

func (r *report) onRandomServers(t *testing.T, v scenario.Variation, lib scenario.Library) string {
	var all []scenario.Result
	harmed := 0
	for seed := r.firstSeed; seed < r.firstSeed+uint64(r.servers); seed++ {
		c := v.Case(seed)
		results := c.Run(t, lib, seed)
		if all = append(all, results...); slices.ContainsFunc(c.Checks, func(check scenario.Check) bool { return check.IsMissed(results) }) {
			harmed++
		}
	}
	if v.Healthy {
		return fmt.Sprint(harmed)
	}
	return scenario.Goodput.Format(scenario.Goodput.Of(all))
}
