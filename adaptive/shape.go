package adaptive

import "math"

// Concurrency, costs and rates are natural logarithms in the model, so a difference of 0.1 is about a tenth.
const (
	spacing = 0.1 // between the knees that are considered
	knees   = 120 // from 1 to beyond maxLimit
)

// A shape is a way in which the cost of a success grows with the calls in flight. It bends at the knee,
// which is the service's capacity.
type shape struct {
	prior float64 // how likely it is thought at first
	fixed float64 // share of the cost at the knee that a lone call pays too
	slope float64 // past the knee: 1 if the output stays level, less if it still creeps up
	fall  float64 // past the knee: how fast the output falls
	cliff float64 // just past the knee: how far it drops at once
}

var shapes = [...]shape{
	{prior: 0.315, fixed: 1, slope: 1},   // workers, or processors that are shared
	{prior: 0.05, fixed: 1, slope: 0.87}, // the same, where deadlines cut the longest calls short

	{prior: 0.12, fixed: 1, slope: 1, fall: 0.3}, // thrashing
	{prior: 0.12, fixed: 1, slope: 1, fall: 1},
	{prior: 0.05, fixed: 1, slope: 1, fall: 2.5},
	{prior: 0.025, fixed: 1, slope: 1, cliff: 0.8}, // memory that runs out

	{prior: 0.16, fixed: 0.7, slope: 1}, // batches, which slow down as they grow
	{prior: 0.13, fixed: 0.35, slope: 1},
	{prior: 0.03, fixed: 0.5, slope: 1, fall: 1},
}

// slowdown is the cost at a multiple of the knee, less that of a lone call.
func (s shape) slowdown(use float64) float64 {
	if use < 1 {
		return math.Log1p((1/s.fixed - 1) * use)
	}
	return s.slope*math.Log(use) + math.Log1p(s.fall*(use-1)) + s.cliff*min(10*(use-1), 1) - math.Log(s.fixed)
}

// slowdowns is a table of each shape, with its knee in the middle.
var slowdowns = func() (table [len(shapes)][2*knees + 1]float64) {
	for s := range table {
		for i := range table[s] {
			table[s][i] = shapes[s].slowdown(math.Exp(float64(i-knees) * spacing))
		}
	}
	return table
}()

// A position is a concurrency, ready to be looked up in slowdowns.
type position struct {
	index    int
	fraction float64
}

func positionOf(level float64) position {
	whole, fraction := math.Modf(min(max(level/spacing, 0), knees-1))
	return position{int(whole) + knees, fraction}
}

func (p position) slowdown(shape, knee int) float64 {
	row, i := &slowdowns[shape], p.index-knee
	return row[i] + p.fraction*(row[i+1]-row[i])
}
