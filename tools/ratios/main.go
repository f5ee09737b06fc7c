// Ratios reads the output of "go test -bench" and prints, as a Markdown table,
// how many times as long each peer takes as seawall.
package main

import (
	"fmt"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"golang.org/x/perf/benchfmt"
)

func main() {
	if err := report(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

type contender struct {
	name   string
	nanos  []float64 // One for each round.
	allocs float64
}

type contest struct {
	name       string
	contenders []*contender
}

func report(in io.Reader, out io.Writer) error {
	contests, err := read(in)
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "\n| Benchmark | seawall, ns (allocations) | Others, in times as long (allocations) |\n|---|---|---|")
	for _, c := range contests {
		i := slices.IndexFunc(c.contenders, func(c *contender) bool { return c.name == "seawall" })
		if i < 0 {
			continue
		}
		ours := c.contenders[i]
		var others []string
		for _, other := range c.contenders {
			if other != ours {
				others = append(others, fmt.Sprintf("%s %.2f× (%.0f)", other.name, ratio(other, ours), other.allocs))
			}
		}
		fmt.Fprintf(out, "| %s | %.0f (%.0f) | %s |\n", c.name, median(ours.nanos), ours.allocs, strings.Join(others, ", "))
	}
	return nil
}

func read(in io.Reader) (contests []*contest, err error) {
	reader := benchfmt.NewReader(in, "input")
	for reader.Scan() {
		result, ok := reader.Result().(*benchfmt.Result)
		if !ok {
			continue
		}
		name, impl, ok := splitName(result.Name)
		if !ok {
			continue
		}
		c := findOrAdd(&contests, func(c *contest) *string { return &c.name }, name)
		entry := findOrAdd(&c.contenders, func(c *contender) *string { return &c.name }, impl)
		// Over a socket, a guard costs less than the noise, so the time inside it is compared.
		seconds, ok := result.Value("own-sec/op")
		if !ok {
			seconds, _ = result.Value("sec/op")
		}
		entry.nanos = append(entry.nanos, seconds*1e9)
		entry.allocs, _ = result.Value("allocs/op")
	}
	return contests, reader.Err()
}

func splitName(full benchfmt.Name) (name, impl string, ok bool) {
	base, parts := full.Parts()
	name = string(base)
	for _, part := range parts {
		if value, isImpl := strings.CutPrefix(string(part), "/impl="); isImpl {
			return name, value, true
		}
		name += string(part)
	}
	return "", "", false
}

func findOrAdd[T any](all *[]*T, nameOf func(*T) *string, name string) *T {
	if i := slices.IndexFunc(*all, func(item *T) bool { return *nameOf(item) == name }); i >= 0 {
		return (*all)[i]
	}
	item := new(T)
	*nameOf(item) = name
	*all = append(*all, item)
	return item
}

// ratio pairs the rounds, since the two ran side by side in each.
func ratio(other, ours *contender) float64 {
	ratios := make([]float64, min(len(other.nanos), len(ours.nanos)))
	for round := range ratios {
		ratios[round] = other.nanos[round] / ours.nanos[round]
	}
	return median(ratios)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}
