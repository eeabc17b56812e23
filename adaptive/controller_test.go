package adaptive

import (
	"math"
	"math/rand/v2"
	"testing"
)

// steadyRound is a round of even calls at a full limit, on a pool of workers.
func steadyRound(limit, workers int) round {
	n, latency := float64(max(limit, minRound)), 1e6*max(float64(limit)/float64(workers), 1)
	r := round{elapsed: n * latency / float64(limit), load: n * latency, busy: n * latency, entered: n * float64(limit), lived: n * latency * float64(limit)}
	r.offered = 3 * float64(workers) * r.elapsed / 1e6
	for range int(n) {
		r.latency.add(latency)
		r.admitted.add(float64(limit))
		r.good.add(float64(limit))
	}
	return r
}

func TestControllerFindsTheKnee(t *testing.T) {
	c := newController(1, 100_000)
	for _, workers := range []int{300, 40, 2, 1000} {
		for range 150 {
			r := steadyRound(c.limit, workers)
			c, _ = c.next(&r)
		}
		if float64(c.best) < 0.9*float64(workers) || float64(c.best) > 1.3*float64(workers) {
			t.Errorf("the best limit is %d with %d workers", c.best, workers)
		}
	}
}

func TestRecoveryDoesNotRepeatTheCollapse(t *testing.T) {
	c := newController(1, 100_000)
	c.limit, c.best, c.alarm.recovering = 1, 20, true
	for rounds := 0; c.alarm.recovering; rounds++ {
		if rounds == 10 {
			t.Fatalf("still recovering, at a limit of %d on the way to %d", c.limit, c.best)
		}
		r := steadyRound(c.limit, 2)
		if c.limit > 2 {
			r.late, r.good = r.calls(), moments{}
		}
		c, _ = c.next(&r)
	}
	if c.limit != 2 {
		t.Errorf("recovered to %d, want 2", c.limit)
	}
}

func TestControllerOnAnyRounds(t *testing.T) {
	for seed := range uint64(50) {
		rng := rand.New(rand.NewPCG(seed, 0))
		some := func(most float64) float64 { return math.Floor(math.Pow(most, rng.Float64())) - 1 }
		lowest := 1 + int(some(50))
		c := newController(lowest, lowest+int(some(5000)))
		for range 200 {
			r := round{elapsed: some(1e12), offered: some(1e4), refused: some(100), waiting: some(1e4)}
			r.load = r.elapsed * float64(c.limit) * (0.5 + rng.Float64())
			r.busy = r.load * rng.Float64()
			r.haunted, r.entered, r.lived = r.load*rng.Float64(), some(1e4), some(1e14)
			r.wasted, r.lately = some(1e11), some(1e10)
			goodShare := 2 * rng.Float64()
			for range 1 + int(some(100)) {
				r.latency.add(some(1e10))
				r.admitted.add(some(100))
				switch {
				case rng.Float64() < goodShare:
					r.good.add(some(100))
				case rng.IntN(2) == 0:
					r.failed.add(some(100))
				case rng.IntN(4) == 0:
					r.cutOff++
				default:
					r.allowed.add(some(1e10))
					r.late++
				}
			}

			before := r
			next, why := c.next(&r)
			// A second result differs if the first call changed the belief, and also if either has a NaN.
			if again, _ := c.next(&r); !same(again, next) || r != before {
				t.Fatalf("seed %d: next is not pure: %+v", seed, next)
			}
			if next.limit < c.lowest || next.limit > c.highest || next.limit != c.limit && why == Start {
				t.Fatalf("seed %d: %d to %d for %v, within %d to %d", seed, c.limit, next.limit, why, c.lowest, c.highest)
			}
			c = next
		}
	}
}

func same(a, b controller) bool {
	if a.belief != nil && b.belief != nil && *a.belief == *b.belief {
		a.belief = b.belief
	}
	return a == b
}
