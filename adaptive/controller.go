package adaptive

import "math"

const (
	startLimit = 6
	maxLimit   = 100_000
	calmRounds = 12 // in a row without a full limit, after which an overload is over
)

// A controller chooses the limit. It keeps a belief about how the cost of a success depends on the calls
// in flight, corrects it after each round in which the limit was full, and takes the limit that the belief
// expects to do best, or one that would put it to the test. It needs no idle latency to compare with, so
// it can start in an overload and follow a service that turns slower.
//
// A controller is a value, and next is a pure function. Its constants were set in bench/overload.
type controller struct {
	lowest, highest int

	limit  int
	best   int // differs from limit during a probe
	proven int // the limit to go back to if a rise stalls the service
	reach  int // calls that cannot wait any longer are admitted up to this

	belief *belief // nil until the limit has first been full
	usual  float64 // the time for each success that it expects, in nanoseconds
	unseen float64 // rounds since the last sample
	calm   int     // rounds in a row in which the limit was not full
	gusty  int     // rounds for which the overload is taken to come in bursts

	gauge    gauge
	trail    trail
	overload overload
	wall     wall
	alarm    alarm
}

func newController(lowest, highest int) controller {
	c := controller{lowest: lowest, highest: highest, gauge: gauge{wobble: firstWobble}}
	c.set(startLimit)
	c.best = c.limit
	return c
}

// next returns the controller after one more round and, if the limit has changed, the reason.
func (c controller) next(r *round) (controller, Reason) {
	c.gauge.note(r)
	c.alarm.note(r, c.limit)
	c.unseen, c.wall.age, c.gusty = c.unseen+1, c.wall.age+1, max(c.gusty-1, 0)
	why := Start
	switch crowd, fails := c.gauge.recent.failsInCrowd(); {
	case fails && crowd <= c.limit:
		why = c.hitWall(crowd - 1)
	case c.collapsed(r):
		why = c.cut(r)
	case c.alarm.recovering:
		why = c.regain(r)
	case r.fills(c.limit) || r.waiting >= float64(c.limit):
		why = c.search(r)
	case c.gauge.recent.oftenLate() && r.pressure() > 0.75: // calls time out before they can fill the limit
		why, c.gauge.recent = c.search(r), round{}
	default:
		c.idle(r)
	}
	return c, why
}

// raised returns the controller with a limit of at least n, as far as its bounds allow.
func (c controller) raised(n int) (controller, Reason) {
	c.set(max(c.limit, n))
	return c, Demand
}

// reverted returns the controller without the rise that it is trying.
func (c controller) reverted() (controller, Reason) {
	c.set(c.proven)
	c.reach = 0
	return c, Revert
}

func (c *controller) bound(limit int) int { return min(max(limit, c.lowest), c.highest) }

// set changes the limit, with no trial.
func (c *controller) set(limit int) {
	c.limit = c.bound(limit)
	c.proven = c.limit
}

// idle handles a round in which the limit was not full. It says nothing of what the limit should be,
// so latency alone never cuts the limit of a service that is keeping up.
func (c *controller) idle(r *round) {
	c.proven = c.limit
	c.overload.count(r)
	if c.overload.proven && r.level() < 0.7*float64(c.limit) {
		c.gusty = 20
	}
	if c.calm++; c.calm >= calmRounds {
		c.overload, c.reach = overload{}, 3*c.limit+8
	}
}

// search learns from a round that tested the limit, and picks the next.
func (c *controller) search(r *round) Reason {
	before, probing := c.limit, c.limit != c.best
	o := c.learn(r)
	// A rate that the callers surely ask for, and the odds of serving it.
	asked := c.gauge.demand() + c.gauge.yield()
	chance, idle := c.belief.canServe(asked - 1.5/math.Sqrt(c.gauge.offered+1))

	seen := min(max(r.level(), math.Exp(o.level)), float64(c.limit))
	safe := c.safeRise(r, o, seen)
	t := c.terms(r)
	t.highest = c.bound(c.wall.allows(int(min(c.usefulRise(r, o, seen, math.Exp(asked+idle)), safe, maxLimit))))
	t.lowest = min(c.bound(int(min(seen, math.Exp(o.level))/3.3)), t.highest)
	c.best, c.limit = c.belief.choose(&t)

	climbing := c.best == t.highest && t.highest < c.highest && float64(t.highest) > 1.2*seen
	c.overload.weigh(r, c.limit, chance, climbing)
	c.overload.proven = c.overload.proven || r.mostlyMissed() || before == c.highest && c.best == c.highest
	if c.calm, c.reach = 0, 0; !c.overload.proven {
		c.limit = max(c.limit, c.best) // a probe downward could cause a refusal
		c.reach = int(min(1.3*float64(c.limit)+5, safe, c.belief.knee(0.75)))
	}
	if c.proven = c.limit; float64(c.limit) > 1.15*math.Ceil(seen) {
		c.proven = c.bound(int(math.Ceil(seen)))
	}

	switch {
	case c.limit > max(before, c.best):
		return ProbeUp
	case c.limit < min(before, c.best):
		return ProbeDown
	case probing && c.limit == c.best && c.overload.proven:
		return Revert
	case c.limit > before:
		return Demand
	}
	return Latency
}

// learn corrects the belief by r.
func (c *controller) learn(r *round) sample {
	o := c.gauge.sample(r, c.belief)
	// Until an overload is proven, the capacity is thought as likely to cover the demand as not.
	var fresh *[knees]float64
	if !c.overload.proven || c.belief == nil {
		fresh = kneesAround(max(c.gauge.demand()+o.cost+0.25, o.level))
	}
	if c.belief == nil {
		c.belief, c.trail.around = newBelief(o, fresh), o.level
	} else {
		c.belief = c.belief.after(o, change{
			rounds: c.unseen,
			resize: min(resizeChance*c.unseen, 0.3),
			// When a limit fills after a calm, the likeliest cause is that calls take longer.
			retime: min(retimeChance*(15*c.unseen-14), 0.5),
			knees:  fresh,
			former: c.trail.former(o.level),
		})
	}
	c.unseen, c.usual = 0, math.Exp(c.belief.cost(o.level))
	c.trail.note(o.level, c.limit > c.best, c.overload.proven)
	return o
}

func (c *controller) terms(r *round) terms {
	t := terms{
		price: priceWithout, bearable: bearableWithout, deadline: math.Inf(1), overloaded: c.overload.proven,
		around: c.trail.around, horizon: c.trail.horizon(), up: probeRatio,
	}
	headroom := 1.05
	if t.overloaded { // the more the calls vary, the further their mean must stay from the deadline
		headroom += 2 * min(c.gauge.spread, 0.5)
	} else { // a probe may yet avoid every refusal
		t.horizon, t.up = 5.5*t.horizon, 3
	}
	if r.allowed.n > r.calls()/2 {
		t.price, t.bearable = priceWithDeadline, bearableWithDeadline
		t.deadline = math.Log(max(r.allowed.mean(), 1)/headroom) + c.gauge.waste()
		t.latePrice = 1.2 * c.gauge.evenness() // even calls miss a deadline all together
	}
	return t
}

// usefulRise is the highest limit worth trying after a round at the level seen. need is the level at
// which an idle service would serve every caller.
func (c *controller) usefulRise(r *round, o sample, seen, need float64) float64 {
	// Few services are asked for ten times what they can do, so a tenth of the demand is a safe leap.
	step := max(2.75*seen+min(seen, 5), min(need/10, 10*seen))
	// There is no use in a limit that the callers cannot fill.
	rate := max(math.Exp(c.gauge.demand()), r.offered/max(r.elapsed, 1))
	filled := rate * math.Exp(c.gauge.yield()) * max(math.Exp(o.cost), c.usual)
	return min(step, max(1.4*filled+2*math.Sqrt(filled), 1.1*seen)+1)
}

// safeRise is the highest limit to risk, given how much time the calls had to spare.
func (c *controller) safeRise(r *round, o sample, seen float64) float64 {
	switch {
	case r.allowed.n == 0:
		return math.Inf(1)
	case r.late > 0.45*r.calls():
		return seen
	}
	spare := max(r.allowed.mean()/max(r.latency.mean(), math.Exp(o.cost-c.gauge.waste()), 1)-1, 0)
	rise := 1.2 + 5*spare*spare
	if c.overload.proven { // the knee is near, and past it latency rises with the limit
		rise = min(rise, 1.15+1.4*spare)
	}
	return seen*rise + 1
}
