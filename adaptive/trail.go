package adaptive

import "math"

// A trail is where the level has been. It decides which probes are worth making.
type trail struct {
	around float64 // the level of the latest samples
	home   float64 // the level since the last long move, or probe upward
	stayed float64 // samples since then

	settled float64 // the slow mean of the level in overloads
	highest float64 // the most that has been, slowly forgotten
}

func (t *trail) note(level float64, probedUp, overloaded bool) {
	t.around = level + min(max(0.77*(t.around-level), -0.3), 0.3)
	moved := math.Abs(level - t.home)
	if t.stayed++; moved > 0.3 || moved > 0.12 && probedUp {
		t.home, t.stayed = level, 0
	}
	if !overloaded {
		return
	}
	if t.settled == 0 { // an overload is mostly proven by an overshoot
		t.settled = level - 0.7
	}
	t.settled += (level - t.settled) / 8
	t.highest = max(t.settled, t.highest-0.003)
}

// former returns a level well above the given one that the service once sustained, or 0 if there is none.
func (t *trail) former(level float64) float64 {
	if t.highest > level+0.25 {
		return t.highest
	}
	return 0
}

// horizon is the number of rounds for which a gain that a probe finds would be kept.
// What has long stayed the same will likely last, and so is worth more to know.
func (t *trail) horizon() float64 { return 3.7 * (1 + min(t.stayed/30, 5)) }
