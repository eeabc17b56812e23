package adaptive

import "math"

const (
	// A slowdown has a price in goodput, which settles a tie for the quicker limit. Callers who set no
	// deadline cannot say how slow is too slow, so for them it is higher.
	priceWithDeadline = 0.03
	priceWithout      = 0.13

	// A slowdown past what is bearable, or near the deadline, has a far higher price.
	bearableWithDeadline = 1.75 // about six times the cost of a lone call
	bearableWithout      = 0.9  // about two and a half times
	unbearablePrice      = 0.72

	unlikely   = 0.0003 // guesses below this weight have no say
	probeRatio = 1.6    // how far from the best limit a probe usually may go
)

// The terms on which a limit is chosen.
type terms struct {
	price, bearable float64
	deadline        float64 // as a cost; +Inf if there is none
	latePrice       float64 // of a slowdown just past the deadline, on top of the others
	overloaded      bool

	lowest, highest int
	around          float64 // the level of the latest samples
	horizon         float64 // rounds for which a gain that a probe finds would be kept
	up              float64 // the highest probe, as a ratio to the best limit
}

// A voice is a guess that has a say.
type voice struct {
	shape, knee    int
	weight         float64
	bearable, late float64 // the slowdowns at which the higher prices begin
	now            float64 // its worth of the level that was sampled
}

// worth is the goodput at a level if v is right, less the price of the slowdown, up to a constant.
func (t *terms) worth(v *voice, level float64, at position) float64 {
	slowdown := at.slowdown(v.shape, v.knee)
	return level - slowdown*(1+t.price) - unbearablePrice*max(slowdown-v.bearable, 0) -
		t.latePrice*min(max(slowdown-v.late, 0), 0.5)
}

// choose returns the limit with the highest expected worth, and the one to try. They differ when a
// probe is worth its risk: a loss lasts one round, while a gain is kept.
func (b *belief) choose(t *terms) (best, try int) {
	voices := b.voices(t, make([]voice, 0, len(shapes)*knees))
	type option struct {
		limit      int
		mean, hope float64
	}
	options := make([]option, 0, 64)
	top := math.Inf(-1)
	for limit := t.lowest; ; limit = min(nextLimit(limit), t.highest) {
		o, level := option{limit: limit}, math.Log(float64(limit))
		at := positionOf(level)
		for i := range voices {
			gain := voices[i].weight * (t.worth(&voices[i], level, at) - voices[i].now)
			o.mean, o.hope = o.mean+gain, o.hope+max(gain, 0)
		}
		if options = append(options, o); o.mean > top {
			top, best = o.mean, limit
		}
		if limit == t.highest {
			break
		}
	}

	top = math.Inf(-1)
	least, most := min(float64(best)/probeRatio, float64(best-1)), float64(best)*t.up+1
	for _, o := range options {
		if worth := o.mean + t.horizon*o.hope; worth > top && least <= float64(o.limit) && float64(o.limit) <= most {
			top, try = worth, o.limit
		}
	}
	return best, try
}

func (b *belief) voices(t *terms, voices []voice) []voice {
	at := positionOf(t.around)
	for s := range b {
		// What a batch must pay to be full is mostly forgiven.
		bearable := t.bearable + 0.7*slowdowns[s][knees]
		for k, g := range b[s] {
			if g.weight <= unlikely {
				continue
			}
			late := t.deadline - g.idle
			v := voice{shape: s, knee: k, weight: g.weight, bearable: min(bearable, late), late: late}
			// Few callers set a deadline that even a lone call barely meets. This doubt is kept out of
			// the belief, where it would add up round by round until no evidence could answer it.
			if t.overloaded && late < 1 {
				v.weight *= math.Exp(-2.5 * min(1-late, 1.2))
			}
			v.now = t.worth(&v, t.around, at)
			voices = append(voices, v)
		}
	}
	return voices
}

// nextLimit returns the next whole number above limit that is near a knee.
func nextLimit(limit int) int {
	knee := math.Floor(math.Log(float64(limit)+0.5)/spacing) + 1
	return max(int(math.Round(math.Exp(knee*spacing))), limit+1)
}
