package adaptive

import "math"

// A gauge turns rounds into samples, and keeps the averages that one round is too short for.
type gauge struct {
	recent round // the last few rounds

	spread, spreadCalls float64 // of latency, and the calls behind that
	offered, elapsed    float64 // the demand of late
	lateShare           float64
	missedShare         float64 // of the last sample
	lagging             float64 // the level of the last few
	samples             float64

	// wobble is the variance of cost from round to round. Calls that share their luck, as those of a
	// batch do, make it larger than their number would suggest.
	wobble float64
	last   sample
}

const firstWobble = 0.03

// note takes in every round.
func (g *gauge) note(r *round) {
	n := r.calls()
	if g.recent.calls() > max(200, 4*n) {
		g.recent = round{}
	}
	g.recent.add(r)

	spread := r.spread()
	g.spreadCalls = min(g.spreadCalls+n, max(350, 3*n))
	g.spread += (spread*(1+(1+spread)/n) - g.spread) * n / g.spreadCalls // a few calls understate it

	if g.offered > 100 {
		g.offered, g.elapsed = g.offered/2, g.elapsed/2
	}
	g.offered, g.elapsed = g.offered+r.offered, g.elapsed+r.elapsed
}

// evenness is near 1 if all calls take the same time, and 0 if they vary widely.
func (g *gauge) evenness() float64 { return 0.9 * max(1-1.7*math.Sqrt(g.spread), 0) }

// demand is the logarithm of the calls that arrive in a nanosecond.
func (g *gauge) demand() float64 { return math.Log(max(g.offered, 1) / max(g.elapsed, 1)) }

// A failure is worse than a refusal, so a success is worth less where others fail: by this power of its share.
const failurePrice = 0.3

// waste is how much of the cost of a success is owed to failures of late.
func (g *gauge) waste() float64 { return (1 + failurePrice) * g.recent.waste() }

// yield is the logarithm of what a call is worth of late, given that some fail.
func (g *gauge) yield() float64 { return g.recent.soundShare() - failurePrice*g.recent.waste() }

// sample returns the time that r spent for each success. By Little's law, goodput is the level over that.
// b, which may be nil, says how much of the change since the last sample is due to the level.
func (g *gauge) sample(r *round, b *belief) sample {
	// There are two measures of the time. Summed latencies are exact for even calls, even if they finish
	// in waves, but lag while long calls are still running. Busy time has the opposite merits.
	uneven := min(4*g.spread, 2*r.busy/max(r.latency.sum, 1), 1)
	spent := uneven*r.busy + (1-uneven)*r.latency.sum + r.haunted
	// A missed deadline hides how long the call would have taken, so misses count only so far.
	// An even call was nearly done, so a batch that is late by chance is no sign of a collapse.
	n, good := r.calls(), max(r.good.n+g.evenness()*r.missed(), (r.good.n+r.missed())/5, 0.5)
	o := sample{
		level:    uneven*math.Log(r.level()) + (1-uneven)*r.feltLevel(),
		cost:     math.Log(max(spent, 1)/good) + failurePrice*r.waste(),
		variance: 0.0014 + (0.05+min(1.7*g.spread, 3.5)+2.1*min(max(n/good-1, 0), 3))/n,
	}
	g.allowForLag(&o, r)

	// The first calls to finish are the short ones, so that any service seems to slow down as it fills.
	// And calls that the queue left too little time say little about the service.
	g.samples++
	unfinished, cutOff := max(1-r.latency.sum/max(r.busy, 1), 0)/g.samples, r.cutOff/n
	o.variance += unfinished*unfinished + 0.6*cutOff*cutOff
	if b != nil && math.Abs(o.level-g.last.level) < 0.25 {
		change := o.cost - g.last.cost - (b.cost(o.level) - b.cost(g.last.level))
		g.wobble += (min(change*change/2, 4*max(g.wobble, o.variance)) - g.wobble) / 10 // the cap ignores a lasting change
	}
	o.variance = max(o.variance, 0.8*g.wobble)
	// After a cut, the work that missed calls left behind makes the lower level look worse than it is.
	if o.level < g.last.level-0.2 {
		o.variance += 2 * g.missedShare * g.missedShare
	}
	g.last, g.missedShare, g.lateShare = o, r.missed()/n, g.lateShare+(r.late/n-g.lateShare)/5
	return o
}

// allowForLag corrects o for effects that follow a change of level only later.
// Each would make a rise look better than it is, and a cut worse.
func (g *gauge) allowForLag(o *sample, r *round) {
	// With a heavy tail, new calls are mostly short and those that remain are long.
	entry := r.entryLevel()
	rise := min(max(o.level-entry, -1), 1)
	o.cost += 1.2 * rise * max(g.spread-1, 0) / (g.spread + 1)

	// A failure is the work of the level that the call met on entry.
	o.level += min(1.5*r.waste(), 1) * (entry - o.level)

	// Abandoned work takes a few rounds to pile up.
	if g.samples == 0 {
		g.lagging = o.level
	}
	rise = min(max(o.level-g.lagging, -0.7), 0.7)
	o.cost += 1.2 * rise * max(g.lateShare-0.05, 0) * (1 - g.evenness())
	g.lagging += (o.level - g.lagging) / 3.5
}

// margin is the share of the usual latency that a call needs to spare, if it is to be sure of its deadline.
// Uneven calls get none, since a little more time saves few of them.
func (g *gauge) margin() float64 { return 4 * g.evenness() * math.Sqrt(g.spread+g.wobble) }
