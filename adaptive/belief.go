package adaptive

import "math"

// How a service is expected to change in a round.
const (
	resizeChance = 0.025 // its capacity moves
	retimeChance = 0.004 // its calls take another time
	drift        = 0.007 // its cost wanders by this much

	kneeKept  = 0.8 // how much likelier a moving knee is to stop at each place than at the next
	shapeKept = 0.8 // the chance that a change keeps the shape
)

// A belief says how likely each shape and knee is, given the samples so far. It is never changed.
type belief [len(shapes)][knees]guess

// A guess is one shape and knee: its probability, and what a lone call costs if it is right.
type guess struct {
	weight         float64
	idle, variance float64
}

// A sample is the cost that was measured at one level of concurrency.
type sample struct {
	level, cost float64
	variance    float64 // of cost
}

// A change is what may have happened to the service since the last sample.
type change struct {
	rounds         float64
	resize, retime float64         // probabilities
	knees          *[knees]float64 // where the knee may be after a retime; nil if it stays
	former         float64         // a knee that it may go back to; 0 if there is none
}

// kneesAround is a wide guess at a knee that has not been seen: somewhere near the given level.
func kneesAround(level float64) *[knees]float64 {
	const decay = 0.3 * spacing
	var weights [knees]float64
	for k := range weights {
		weights[k] = decay / 2 * math.Exp(-decay*math.Abs(float64(k)-level/spacing))
	}
	return &weights
}

// newBelief is the belief after a first sample, which can be the work of any guess.
func newBelief(o sample, byKnee *[knees]float64) *belief {
	b, at := new(belief), positionOf(o.level)
	for s := range b {
		for k := range b[s] {
			b[s][k] = guess{shapes[s].prior * byKnee[k], o.cost - at.slowdown(s, k), o.variance}
		}
	}
	return b.normalized()
}

// after returns the belief after one more sample, by Bayes's rule. Each guess may have been right all
// along, or have just become right because the capacity moved, or because calls now take another time.
func (b *belief) after(o sample, c change) *belief {
	var byKnee [knees]float64
	var byShape [len(shapes)]blend
	for s := range b {
		for k, g := range b[s] {
			byKnee[k] += g.weight
			byShape[s].add(g)
		}
	}
	moved, kept := blur(&byKnee), &byKnee
	if c.knees != nil {
		kept = c.knees
	}
	if c.former > 0 { // capacity that was lost often comes back
		for i := range 3 {
			moved[min(max(int(c.former/spacing-0.5), 0)+i, knees-1)] += 1.0 / 3
		}
	}

	next, at := new(belief), positionOf(o.level)
	for s := range b {
		all := byShape[s].guess()
		share := shapeKept*all.weight + (1-shapeKept)*shapes[s].prior
		for k, g := range b[s] {
			idle := o.cost - at.slowdown(s, k)
			var ways blend
			ways.add(guess{g.weight * (1 - c.resize - c.retime), g.idle, g.variance + drift*drift*c.rounds}.given(idle, o.variance))
			ways.add(guess{c.resize * share * moved[k], all.idle, all.variance}.given(idle, o.variance))
			ways.add(guess{c.retime * share * kept[k], idle, o.variance})
			next[s][k] = ways.guess()
		}
	}
	return next.normalized()
}

// blur returns where a knee may have moved to. No place is ruled out.
func blur(from *[knees]float64) (to [knees]float64) {
	var below, above float64
	for k := range to {
		below = below*kneeKept + from[k]
		to[k] = below
	}
	for k := knees - 1; k >= 0; k-- {
		to[k] = (to[k]+above)*(1-kneeKept)/(1+kneeKept) + 1e-5
		above = (above + from[k]) * kneeKept
	}
	return to
}

// given is a step of a Kalman filter. Its errors follow Student's t with seven degrees of freedom,
// so that one odd round neither rules a guess out nor drags it far.
func (g guess) given(idle, variance float64) guess {
	miss, both := idle-g.idle, g.variance+variance
	surprise := 1 + miss*miss/(7*both)
	gain, square := g.variance/(g.variance+variance*surprise), surprise*surprise
	return guess{g.weight / (square * square * math.Sqrt(both)), g.idle + gain*miss, g.variance * (1 - gain)}
}

// A blend merges guesses into one with the same weight, mean and variance.
type blend struct{ weight, sum, squares float64 }

func (m *blend) add(g guess) {
	m.weight += g.weight
	m.sum += g.weight * g.idle
	m.squares += g.weight * (g.variance + g.idle*g.idle)
}

func (m *blend) guess() guess {
	mean := m.sum / m.weight
	return guess{m.weight, mean, max(m.squares/m.weight-mean*mean, 1e-6)}
}

func (b *belief) normalized() *belief {
	total := 0.0
	for s := range b {
		for k := range b[s] {
			total += b[s][k].weight
		}
	}
	for s := range b {
		for k := range b[s] {
			b[s][k].weight /= total
		}
	}
	return b
}

// cost is the cost to expect at a level.
func (b *belief) cost(level float64) (cost float64) {
	at := positionOf(level)
	for s := range b {
		for k, g := range b[s] {
			cost += g.weight * (g.idle + at.slowdown(s, k))
		}
	}
	return cost
}

// canServe returns the probability that some limit gives successes at that rate, and the cost of a
// lone call if so.
func (b *belief) canServe(rate float64) (chance, idle float64) {
	for s := range b {
		for k, g := range b[s] {
			if peak := float64(k)*spacing - g.idle - slowdowns[s][knees]; peak+math.Sqrt(g.variance) > rate {
				chance += g.weight
				idle += g.weight * g.idle
			}
		}
	}
	return chance, idle / max(chance, math.SmallestNonzeroFloat64)
}

// knee returns the number of calls that the capacity is under, with the given probability.
func (b *belief) knee(probability float64) float64 {
	for k := range knees {
		for s := range b {
			probability -= b[s][k].weight
		}
		if probability <= 0 {
			return math.Exp(float64(k) * spacing)
		}
	}
	return maxLimit
}
