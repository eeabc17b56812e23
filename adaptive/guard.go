package adaptive

import "math"

// Two kinds of round say too little about cost to leave to the belief: those in which calls fail at
// once because the service is full, and those in which nearly all are lost.

// A wall is the concurrency past which calls were seen to fail.
type wall struct {
	limit int     // 0 if there is none
	usual float64 // where it has stood of late
	age   int     // in rounds
}

const wallRest = 20 // rounds until the wall is tried again

// allows returns limit, or less if that would pass the wall. After a rest the wall recedes ever faster.
func (w *wall) allows(limit int) int {
	switch past := w.age - wallRest; {
	case w.limit == 0 || past > 20:
		return limit
	case past < 0:
		return min(limit, w.limit)
	default:
		return min(limit, w.limit+1+int(float64(w.limit)/20*math.Exp2(float64(past))))
	}
}

func (c *controller) hitWall(limit int) Reason {
	c.set(limit)
	w, at := &c.wall, float64(c.limit)
	if w.limit, w.age = c.limit, 0; at < 0.9*w.usual { // it may be a passing dip, so look again soon
		w.age = wallRest - 1
	}
	w.usual = max((w.usual+at)/2, at)
	c.best, c.reach, c.calm, c.alarm.ruin = c.limit, 0, 0, 0
	c.overload.proven, c.gauge.recent = true, round{}
	return Failures
}

// An alarm watches for a collapse, whether or not the limit is full.
type alarm struct {
	ruin       float64 // grows while nine calls in ten fail, or three in four are late
	recovering bool    // the limit is held under the best one, while abandoned work drains
	regained   bool    // and it has been raised since the last cut
}

func (a *alarm) note(r *round, limit int) {
	// A full service may turn away any number of calls at once, and still serve as many as ever.
	failed := r.failed.n
	if r.lately > 0 {
		failed = min(failed, 2*float64(limit)*r.elapsed/r.lately)
	}
	// The stragglers of a burst that has ended are no sign of a collapse.
	if a.recovering || r.waiting > 0 || r.pressure() > 0.75 || r.fills(limit) {
		a.ruin = max(a.ruin+failed+lateRuin*(r.late+r.cutOff/2)-8*r.good.n, 0)
	}
}

const lateRuin = 8.0 / 3

func (c *controller) collapsed(r *round) bool {
	// A whole batch can be late by chance, so a large limit needs more to show.
	return c.alarm.ruin >= lateRuin*float64(max(c.limit, 10)) ||
		r.good.n == 0 && r.late >= 3 && (c.alarm.recovering || c.belief == nil)
}

// cut lowers the limit at once, and by a lot.
func (c *controller) cut(r *round) Reason {
	why, level := Deadlines, min(int(math.Ceil(r.level())), c.limit)
	if r.failed.n > r.late {
		why = Failures
	}
	switch {
	case c.alarm.regained: // the way back led into a second collapse
		c.best = c.bound(min(c.best, c.limit*2/3))
	case c.alarm.recovering:
	case why == Failures:
		c.best = c.bound(c.limit * 55 / 100)
	default:
		c.search(r)
		c.best = c.bound(min(c.best, int(math.Exp(c.gauge.last.level))))
	}
	c.set(level / 4)
	c.alarm, c.overload.proven, c.reach = alarm{recovering: true}, true, 0
	return why
}

// regain goes back to the best limit in long steps, once calls succeed again.
func (c *controller) regain(r *round) Reason {
	if r.good.n == 0 || r.late > 0 && r.good.n <= r.calls()/2 {
		return Start
	}
	c.set(min(3*c.limit, c.best))
	short := c.limit < c.best
	c.alarm, c.unseen = alarm{recovering: short, regained: short}, 0
	return Demand
}
