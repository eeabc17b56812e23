// Overload scores concurrency limiters on simulated servers, in virtual time.
//
// A scenario's score is the limiter's goodput over that of the best fixed limit, found by a sweep.
// The tables are Markdown.
//
// Usage:
//
//	overload [-seed N] [-n N] [-capacity N] [-longer N] [-peers=false] [-v]
//	overload -below [-seed N] [-n N] [-capacity N]
//	overload -plot FILE.svg
package main

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/weirlimit/weir/internal/loadsim"
)

func main() {
	seed := flag.Uint64("seed", 700, "draws the scenarios")
	n := flag.Int("n", 140, "number of scenarios")
	capacity := flag.Int("capacity", 1000, "largest capacity")
	longer := flag.Float64("longer", 1, "multiplies the length of every run")
	peers := flag.Bool("peers", true, "score the peers too")
	verbose := flag.Bool("v", false, "list every scenario")
	below := flag.Bool("below", false, "count refusals below capacity instead")
	plot := flag.String("plot", "", "draw the limit following a change of capacity to this SVG `file` instead")
	flag.Parse()
	if *n < 1 || *capacity < 2 || !(*longer > 0) || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "overload: want -n of at least 1, -capacity of at least 2, -longer above 0, and no arguments")
		os.Exit(2)
	}

	// Virtual time comes from testing/synctest, which runs only under a test.
	run := func(t *testing.T) {
		switch {
		case *plot != "":
			drawPlot(t, *plot)
		case *below:
			reportBelow(t, os.Stdout, loadsim.Underloaded(*seed, *n, *capacity), *verbose)
		default:
			mix, field := loadsim.Overloaded(*seed, *n, *capacity), contenders()
			for i := range mix {
				mix[i].Length *= *longer
			}
			if !*peers {
				field = field[:1]
			}
			report(t, os.Stdout, mix, field, *verbose)
		}
	}
	testing.Init()
	testing.Main(func(_, _ string) (bool, error) { return true, nil }, []testing.InternalTest{{Name: "Overload", F: run}}, nil, nil)
}

// play runs s in a bubble of its own, behind a new limiter.
func play(t *testing.T, s loadsim.Scenario, newGate func(time.Duration) (loadsim.Gate, error)) (r loadsim.Result) {
	synctest.Test(t, func(t *testing.T) {
		gate, err := newGate(s.Service)
		if err != nil {
			t.Fatal(err)
		}
		r = s.Run(gate)
	})
	return r
}
