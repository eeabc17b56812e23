package main

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/weirlimit/weir/internal/loadsim"
)

// A group is a row of a table: the scenarios that match.
type group struct {
	name  string
	match func(loadsim.Scenario) bool
}

func heavyTail(s loadsim.Scenario) bool {
	return s.Spread == loadsim.Heavy || s.Spread == loadsim.Pareto
}

// culled reports whether a fixed limit can gain by slowing the server until its long calls time out.
func culled(s loadsim.Scenario) bool {
	return s.Spread == loadsim.Heavy && s.Deadline > 0 && s.Timeout == loadsim.Cancel
}

func groups() []group {
	all := []group{{"all", func(loadsim.Scenario) bool { return true }}}
	for _, kind := range loadsim.Kinds() {
		all = append(all, group{string(kind), func(s loadsim.Scenario) bool { return s.Kind == kind }})
	}
	return append(all,
		group{"heavy tail", heavyTail},
		group{"no heavy tail", func(s loadsim.Scenario) bool { return !heavyTail(s) }},
		group{"log-normal tail, stopped at the deadline", culled},
		group{"all but those", func(s loadsim.Scenario) bool { return !culled(s) }},
		group{"capacity 10 to 40", func(s loadsim.Scenario) bool { return s.Capacity >= 10 && s.Capacity <= 40 }},
	)
}

// report prints each contender's scores, and the first one's latency where callers set no deadline.
func report(t *testing.T, w io.Writer, mix []loadsim.Scenario, field []contender, verbose bool) {
	scores := make([][]float64, len(field))
	var medians, tails []float64
	for _, s := range mix {
		limit, best := s.BestFixed()
		for i, c := range field {
			r := play(t, s, c.gate)
			// A queue can beat a fixed limit, which has none; that must not hide a loss elsewhere.
			// And one total collapse must not bring a geometric mean to zero.
			score := min(max(float64(r.Good())/float64(max(best, 1)), 0.01), 1)
			scores[i] = append(scores[i], score)
			if i == 0 && s.Deadline == 0 {
				medians = append(medians, r.Quantile(0.5))
				if !heavyTail(s) {
					tails = append(tails, r.Quantile(0.99))
				}
			}
			if verbose {
				fmt.Fprintf(w, "%.2f %s: %v; best fixed limit %d\n", score, c.name, s, limit)
			}
		}
	}

	fmt.Fprint(w, "| Scenarios | Count | weir under 0.85 |")
	for _, c := range field {
		fmt.Fprintf(w, " %s: mean (worst) |", c.name)
	}
	fmt.Fprintf(w, "\n|---|--:|--:|%s\n", strings.Repeat("--:|", len(field)))
	for _, g := range groups() {
		printRow(w, g, mix, scores)
	}
	fmt.Fprintln(w, "\nLatency with no deadline, queue included, in service times:")
	printLatency(w, "median", medians)
	printLatency(w, "99th percentile, without a heavy tail", tails)
}

func printLatency(w io.Writer, name string, values []float64) {
	if n := len(values); n > 0 {
		slices.Sort(values)
		fmt.Fprintf(w, "%s: typically %.1f and at worst %.1f, over %d scenarios\n", name, values[n/2], values[n-1], n)
	}
}

func printRow(w io.Writer, g group, mix []loadsim.Scenario, scores [][]float64) {
	for i, all := range scores {
		n, poor, logs, worst := 0, 0, 0.0, 1.0
		for j, score := range all {
			if g.match(mix[j]) {
				n, logs, worst = n+1, logs+math.Log(score), min(worst, score)
				if score < 0.85 {
					poor++
				}
			}
		}
		if n == 0 {
			return
		}
		if i == 0 {
			fmt.Fprintf(w, "| %s | %d | %d |", g.name, n, poor)
		}
		fmt.Fprintf(w, " %.3f (%.2f) |", math.Exp(logs/float64(n)), worst)
	}
	fmt.Fprintln(w)
}

// reportBelow prints how much weir refuses below capacity. It leaves out the scenarios in which chance
// overloads the server all the same: those where a limit gives more goodput than none.
func reportBelow(t *testing.T, w io.Writer, mix []loadsim.Scenario, verbose bool) {
	var counted, refusing, offered, refused int
	for _, s := range mix {
		r := play(t, s, contenders()[0].gate)
		if r.Refused > 0 && r.Good() > s.Fixed(math.MaxInt).Good() {
			continue
		}
		counted, offered, refused = counted+1, offered+r.Offered, refused+r.Refused
		if r.Refused > 0 {
			refusing++
			if verbose {
				fmt.Fprintf(w, "%d of %d refused: %v\n", r.Refused, r.Offered, s)
			}
		}
	}
	fmt.Fprintf(w, "%d of %d scenarios had no refusal; %d of %d calls were refused\n", counted-refusing, counted, refused, offered)
}
