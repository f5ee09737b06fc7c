// Scenarios plays the outage scenarios against seawall and its peers. It prints
// the results as Markdown tables, row by row, and draws some of them as SVG.
package main

import (
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"regexp"
	"testing"

	"github.com/seawall-go/seawall/bench/scenario"
)

// libraries are in the order of the table's columns.
var libraries = []scenario.Library{scenario.Plain, scenario.Gobreaker, scenario.Failsafe, scenario.Seawall}

// A report says what to play, and where the results go.
type report struct {
	only      *regexp.Regexp
	firstSeed uint64
	servers   int
	pictures  string

	tables, progress io.Writer
}

func (r *report) write(t *testing.T) error {
	if err := r.writeSuite(t); err != nil {
		return err
	}
	r.writeVariations(t)
	return nil
}

func main() {
	log.SetFlags(0)
	r := report{only: regexp.MustCompile(""), tables: os.Stdout, progress: os.Stderr}
	// Package testing has claimed the default set for flags of its own.
	flags := flag.NewFlagSet("scenarios", flag.ExitOnError)
	flags.TextVar(r.only, "only", r.only, "play only the scenarios whose name matches this `pattern`")
	flags.Uint64Var(&r.firstSeed, "seed", 1, "the first seed")
	flags.IntVar(&r.servers, "servers", 20, "how many random servers to draw for each kind of trouble")
	flags.StringVar(&r.pictures, "pictures", "pictures.out", "the `directory` to draw in")
	_ = flags.Parse(os.Args[1:]) // It exits on an error.
	if flags.NArg() > 0 {
		log.Fatalf("scenarios: unexpected argument %q; choose scenarios with -only", flags.Arg(0))
	}

	// Virtual time needs a *testing.T, and only package testing can make one.
	os.Args = os.Args[:1]
	testing.Main(regexp.MatchString, []testing.InternalTest{{Name: "Scenarios", F: func(t *testing.T) {
		if err := r.write(t); err != nil {
			log.Fatal("scenarios: ", err)
		}
		os.Exit(0) // Or "PASS" would follow the tables, whatever they say.
	}}}, nil, nil)
}

func (r *report) announce(name string, i, of int) {
	fmt.Fprintf(r.progress, "[%d/%d] %s\n", i+1, of, name)
}
