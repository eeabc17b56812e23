package adaptive

import "math"

// fullShare is the share of the limit that must be in use, on average, for it to count as full.
const fullShare = 0.85

// A round is what was measured while the slots turned over about once.
// Rounds are sized in calls, not seconds, so the controller behaves alike at 1 ms and at 30 s a call.
// Times are in nanoseconds. A round given to the controller has at least one call.
type round struct {
	elapsed float64
	load    float64 // calls in flight and ghosts, integrated over time
	busy    float64 // calls not yet answered, integrated over time
	haunted float64 // ghosts, integrated over time

	offered float64 // calls that arrived
	refused float64
	waiting float64 // calls in the queue at the end
	lately  float64 // the recent latency of a success; 0 before the first
	stalled bool    // it ended with every slot held by a stream that had begun

	latency moments // of every call answered, however it went
	allowed moments // the time that those with a deadline had in all
	late    float64 // how many missed it
	cutOff  float64 // and how many more did so because the queue had taken their time
	wasted  float64 // the summed latency of the other failures

	// Of the calls answered: the number in flight when each began, and that number integrated over each one's life.
	entered, lived float64

	// The number in flight when a call was admitted: for all calls, for successes and for failures.
	admitted, good, failed moments
}

// moments sums values, for their mean and variance.
type moments struct{ n, sum, squares float64 }

func (m *moments) add(v float64) { m.n, m.sum, m.squares = m.n+1, m.sum+v, m.squares+v*v }

func (m *moments) merge(o moments) { m.n, m.sum, m.squares = m.n+o.n, m.sum+o.sum, m.squares+o.squares }

func (m *moments) mean() float64 { return m.sum / max(m.n, 1) }

func (m *moments) variance() float64 { return max(m.squares/max(m.n, 1)-m.mean()*m.mean(), 0) }

// add sums the outcomes of o into r.
func (r *round) add(o *round) {
	r.late += o.late
	r.cutOff += o.cutOff
	r.wasted += o.wasted
	r.latency.merge(o.latency)
	r.admitted.merge(o.admitted)
	r.good.merge(o.good)
	r.failed.merge(o.failed)
}

func (r *round) calls() float64 { return r.latency.n }

func (r *round) missed() float64 { return r.late + r.cutOff }

// soundShare is the logarithm of the share of calls that did not fail.
func (r *round) soundShare() float64 {
	sound := r.good.n + r.missed() + 1
	return math.Log(sound / (sound + r.failed.n))
}

// waste is the logarithm of the calls that used the service's time, over those of them that did not fail.
// A quick failure uses little, and counts for as little.
func (r *round) waste() float64 {
	sound := r.good.n + r.missed() + 1
	return math.Log1p(min(r.failed.n/sound, 1.5*r.wasted/max(r.latency.sum-r.wasted, 1)))
}

func (r *round) mostlyMissed() bool { return r.missed() > 0.6*r.calls()+1 }

// oftenLate reports whether over a quarter of the calls were late, beyond chance.
func (r *round) oftenLate() bool { return r.late > r.calls()/4+2*math.Sqrt(r.calls()) }

// level is the mean number of calls in flight, kept above 0 so that it has a logarithm.
func (r *round) level() float64 { return max(r.load/max(r.elapsed, 1), 0.01) }

// feltLevel is the logarithm of the level that the answered calls met. Calls that share a processor feel
// the level throughout their life, and those in a queue the level when they joined.
func (r *round) feltLevel() float64 {
	if r.latency.sum == 0 {
		return r.entryLevel()
	}
	return 0.2*r.entryLevel() + 0.8*math.Log(max(r.lived/r.latency.sum, 1))
}

// entryLevel is the logarithm of the level at which the answered calls began.
func (r *round) entryLevel() float64 { return math.Log(max(r.entered/r.calls(), 1)) }

// pressure is the number of calls that arrived for each one answered.
func (r *round) pressure() float64 { return r.offered / r.calls() }

// fills reports whether the limit was what held the round back.
func (r *round) fills(limit int) bool {
	return r.level() >= fullShare*float64(limit) || r.refused > r.calls()/8 || r.stalled
}

// spread is the variance of latency over its squared mean: 0 when constant, 1 when exponential.
func (r *round) spread() float64 {
	mean := max(r.latency.mean(), 1)
	return r.latency.variance() / (mean * mean)
}

// failsInCrowd reports whether failures came when more calls were in flight, beyond chance, and from about
// how many. While load moves, quick errors look crowded beside successes and slow ones beside
// admissions, so both comparisons must agree.
func (r *round) failsInCrowd() (crowd int, fails bool) {
	if r.failed.n < max(4, r.calls()/50) || r.good.n == 0 {
		return 0, false
	}
	answered := r.good
	answered.merge(r.failed)
	above := func(all moments) bool {
		gap := r.failed.mean() - all.mean()
		return gap > 0.01 && gap*gap*r.failed.n > 20*all.variance()*r.good.n/answered.n
	}
	// Errors of other causes pull the mean down, to levels at which calls often succeed.
	return int(math.Ceil(max(r.failed.mean(), r.good.mean()+math.Sqrt(r.good.variance())))), above(answered) && above(r.admitted)
}
