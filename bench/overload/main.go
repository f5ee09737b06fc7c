// Overload measures what each guard saves of an overloaded server. The server is
// a real process on loopback, whose handlers either wait for a pool or only
// compute. Its callers know nothing of the guard. The command fails if seawall
// keeps less than 80% of the capacity, or 65% under a limit on its processors.
//
// A flag takes a list, and every combination is played:
//
//	go run . -guards seawall -handlers compute -work 1ms,7ms,50ms -protocols http1,http2,grpc -procs 1,2 -load 3,10
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zeromicro/go-zero/core/logx"
)

const (
	floor, limitedFloor = 80, 65 // The percentage of capacity that seawall must keep.
	poolSize            = 2
)

var (
	guardNames = flag.String("guards", "none,failsafe-go,kratos,go-zero,seawall", "the guards; seawall-1s has the callers' timeout")
	handlers   = flag.String("handlers", "pool,compute", "what a handler does")
	work       = flag.String("work", "7ms", "how long it does that")
	protocols  = flag.String("protocols", "http1", "http1, http2 or grpc")
	procs      = flag.String("procs", "1", "the server's GOMAXPROCS")
	cpus       = flag.String("cpus", "0", "the server's limit in processors, such as 0.5; 0 is none")
	instant    = flag.String("instant", "0", "the share of requests that are answered at once")
	loads      = flag.String("load", "3", "new calls, as a multiple of the capacity")
	tries      = flag.Int("tries", 3, "how often a caller tries")
	background = flag.Int("background", 0, "goroutines in the server that compute all the time")
	length     = flag.Duration("for", 20*time.Second, "how long the load lasts")
	calm       = flag.Duration("calm", 3*time.Second, "how long half of the capacity is offered, before and after")
)

// list parses a flag's values, and exits on a bad one.
func list[T any](text string, parse func(string) (T, error)) (values []T) {
	for item := range strings.SplitSeq(text, ",") {
		value, err := parse(item)
		if err != nil {
			log.Fatal(err)
		}
		values = append(values, value)
	}
	return values
}

func parseFloat(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

func oneOf(names ...string) func(string) (string, error) {
	return func(name string) (string, error) {
		if !slices.Contains(names, name) {
			return "", fmt.Errorf("%q is not one of %q", name, names)
		}
		return name, nil
	}
}

func servers() (all []server) {
	speed := stepsPerSecond()
	for _, handler := range list(*handlers, oneOf("pool", "compute")) {
		for _, d := range list(*work, time.ParseDuration) {
			for _, protocol := range list(*protocols, oneOf("http1", "http2", "grpc")) {
				for _, n := range list(*procs, strconv.Atoi) {
					s := server{Protocol: protocol, Procs: n, Work: d, Background: *background, StepsPerSecond: speed}
					if handler == "pool" {
						s.Pool = poolSize
					}
					for _, s.CPUs = range list(*cpus, parseFloat) {
						for _, s.Instant = range list(*instant, parseFloat) {
							all = append(all, s)
						}
					}
				}
			}
		}
	}
	return all
}

func (s server) String() string {
	handler := fmt.Sprintf("computes for %v", s.Work)
	if s.Pool > 0 {
		handler = fmt.Sprintf("holds one of a pool of %d for %v", s.Pool, s.Work)
	}
	if s.Instant > 0 {
		handler += fmt.Sprintf(", but answers %.0f%% at once", 100*s.Instant)
	}
	if s.CPUs > 0 {
		handler += fmt.Sprintf("; limited to %v processors", s.CPUs)
	}
	return fmt.Sprintf("The handler %s; %s; GOMAXPROCS=%d", handler, s.Protocol, s.Procs)
}

func run() (missed error) {
	names := list(*guardNames, oneOf(slices.Sorted(maps.Keys(guards))...))
	multiples := list(*loads, parseFloat)
	for _, s := range servers() {
		capacity, err := s.capacity(*calm)
		if err != nil {
			return err
		}
		fmt.Printf("\n%v; the capacity is %.0f requests a second.\n", s, capacity)
		fmt.Printf("%-12s %8s %8s %8s %8s %8s %9s %8s\n", "", "offered", "goodput", "success", "p50", "p99", "recovery", "memory")
		for _, load := range multiples {
			for _, s.Guard = range names {
				r, err := trial{s, load, *tries, *length, *calm}.run(capacity)
				if err != nil {
					return err
				}
				fmt.Printf("%-12s %7.1fx %7.0f%% %7.1f%% %5d ms %5d ms %7.1f s %5d MB\n",
					s.Guard, r.offered, r.goodput, r.success, r.p50.Milliseconds(), r.p99.Milliseconds(), r.recovery.Seconds(), r.memory>>20)
				least := floor
				if s.CPUs > 0 {
					least = limitedFloor
				}
				if s.Guard == "seawall" && load > 1 && r.goodput < float64(least) {
					missed = errors.Join(missed, fmt.Errorf("%v: seawall kept less than %d%% at %v times the capacity", s, least, load))
				}
			}
		}
	}
	return missed
}

func main() {
	serveIfAsked()
	logx.Disable()
	flag.Parse()
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
