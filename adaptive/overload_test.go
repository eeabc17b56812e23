package adaptive_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	sim "github.com/weirlimit/weir/internal/loadsim"
)

// play runs s behind a limiter with default settings. Unset fields get ordinary values.
func play(t *testing.T, s *sim.Scenario) (r sim.Result) {
	if s.Service == 0 {
		s.Service = 20 * time.Millisecond
	}
	if s.Spread == "" {
		s.Spread = sim.Narrow
	}
	if s.Length == 0 {
		s.Length = 400
	}
	synctest.Test(t, func(t *testing.T) {
		a := newLimiter(t)
		r = s.Run(func(ctx context.Context) func(error) {
			if p, err := a.Acquire(ctx); err == nil {
				return p.Done
			}
			return nil
		})
	})
	return r
}

func TestGoodputNearTheBestFixedLimit(t *testing.T) {
	logs := 0.0
	scenarios := map[string]sim.Scenario{
		"pool":               {Kind: sim.Pool, Capacity: 20, Load: 3, Deadline: 6},
		"shared":             {Kind: sim.Shared, Capacity: 20, Load: 2, Deadline: 6, Timeout: sim.Cancel},
		"thrash":             {Kind: sim.Thrash, Shape: 1, Capacity: 30, Load: 2, Deadline: 10},
		"batch at 30s":       {Kind: sim.Batch, Shape: 0.5, Capacity: 16, Spread: sim.Constant, Service: 30 * time.Second, Load: 2, Deadline: 10},
		"stream":             {Kind: sim.Stream, Shape: 0.5, Capacity: 16, Load: 2, Deadline: 10},
		"fail-fast":          {Kind: sim.FailFast, Capacity: 20, Load: 3, Deadline: 6},
		"capacity 2 at 1ms":  {Kind: sim.Pool, Capacity: 2, Service: time.Millisecond, Load: 10, Deadline: 5},
		"capacity 1000":      {Kind: sim.Pool, Capacity: 1000, Load: 1.3, Deadline: 10, Length: 60},
		"halves and returns": {Kind: sim.Pool, Capacity: 30, Load: 2, Deadline: 6, Change: sim.Dip},
		"thrash that halves": {Kind: sim.Thrash, Shape: 1, Capacity: 100, Load: 2, Deadline: 10, Timeout: sim.Abandon, Change: sim.Dip, Length: 601, Seed: 1},
		"heavy tail":         {Kind: sim.Pool, Capacity: 30, Spread: sim.Heavy, Load: 2, Deadline: 20, Timeout: sim.Linger},
		"late reports":       {Kind: sim.Shared, Capacity: 20, Load: 3, Deadline: 4, Timeout: sim.Linger},
		"errors under load":  {Kind: sim.Brittle, Capacity: 40, Load: 5, Deadline: 10},
		"slower in overload": {Kind: sim.Thrash, Shape: 1, Capacity: 30, Load: 2, Deadline: 30, Change: sim.Slower},
		"abandoned work":     {Kind: sim.Shared, Capacity: 30, Spread: sim.Exponential, Load: 3, Deadline: 4, Timeout: sim.Abandon},
		"capacity 2, thrash": {Kind: sim.Thrash, Shape: 1, Capacity: 2, Load: 5, Deadline: 4, Timeout: sim.Abandon, Length: 1500},
		"unrelated errors":   {Kind: sim.Pool, Capacity: 20, Load: 2, Deadline: 10, Errors: 0.2},
		"overload in bursts": {Kind: sim.Pool, Capacity: 30, Load: 1.2, Bursty: true, Deadline: 10},
	}
	for name, s := range scenarios {
		good := play(t, &s).Good()
		limit, best := s.BestFixed()
		score := float64(good) / float64(best)
		if score < 0.85 {
			t.Errorf("%s: goodput is %.2f of that at the fixed limit %d, want 0.85", name, score, limit)
		}
		t.Logf("%s: %.3f", name, score)
		logs += math.Log(min(score, 1))
	}
	if mean := math.Exp(logs / float64(len(scenarios))); mean < 0.95 {
		t.Errorf("geometric mean %.3f, want 0.95", mean)
	}
}

// Chance decides these runs more than others, so each is played many times.
func TestChanceDoesNotTrapTheLimit(t *testing.T) {
	for name, c := range map[string]struct {
		want float64
		sim.Scenario
	}{
		"batches late by chance": {0.8, sim.Scenario{Kind: sim.Batch, Shape: 0.8, Capacity: 20, Load: 2, Deadline: 2.5, Timeout: sim.Cancel}},
		"errors a round later":   {0.9, sim.Scenario{Kind: sim.Brittle, Capacity: 30, Spread: sim.Pareto, Load: 3, Deadline: 30, Length: 250}},
		"many quick failures":    {0.87, sim.Scenario{Kind: sim.FailFast, Capacity: 10, Spread: sim.Exponential, Load: 10, Deadline: 2.5, Timeout: sim.Abandon, Length: 250}},
	} {
		good, best := 0, 0
		for c.Seed = range 8 {
			good += play(t, &c.Scenario).Good()
			_, fixed := c.BestFixed()
			best += fixed
		}
		if score := float64(good) / float64(best); score < c.want {
			t.Errorf("%s: goodput is %.2f of that at the best fixed limits, want %.2f", name, score, c.want)
		}
	}
}

func TestLatencyWithoutDeadlines(t *testing.T) {
	for _, kind := range sim.Kinds() {
		s := sim.Scenario{Kind: kind, Shape: 0.5, Capacity: 16, Load: 3}
		if r := play(t, &s); r.Quantile(0.5) > 3 || r.Quantile(0.9) > 5 {
			t.Errorf("%s: median %.1f and 90th percentile %.1f service times, want 3 and 5", kind, r.Quantile(0.5), r.Quantile(0.9))
		}
	}
}

func TestAGenerousDeadlineIsNotUsedUp(t *testing.T) {
	for _, kind := range sim.Kinds() {
		s := sim.Scenario{Kind: kind, Shape: 0.5, Capacity: 16, Spread: sim.Exponential, Load: 3, Deadline: 1000}
		if r := play(t, &s); r.Quantile(0.5) > 5 {
			t.Errorf("%s: median %.1f service times, want 5", kind, r.Quantile(0.5))
		}
	}
}

func TestNothingRefusedBelowCapacity(t *testing.T) {
	for name, s := range map[string]sim.Scenario{
		"capacity 2":       {Kind: sim.Pool, Capacity: 2, Spread: sim.Exponential, Load: 0.5, Deadline: 20},
		"capacity 1000":    {Kind: sim.Pool, Capacity: 1000, Service: 30 * time.Second, Load: 0.7, Deadline: 10, Length: 30},
		"bursts":           {Kind: sim.Shared, Capacity: 200, Load: 0.35, Bursty: true, Deadline: 6, Length: 100},
		"no deadline":      {Kind: sim.Pool, Capacity: 100, Spread: sim.Heavy, Load: 0.6, Length: 200},
		"slower at once":   {Kind: sim.Shared, Capacity: 21, Load: 0.2, Change: sim.Slower, Deadline: 12},
		"slower for good":  {Kind: sim.Pool, Capacity: 100, Load: 0.2, Change: sim.Slower, Deadline: 20},
		"unrelated errors": {Kind: sim.Pool, Capacity: 50, Spread: sim.Exponential, Load: 0.6, Errors: 0.3, Deadline: 10},
	} {
		if r := play(t, &s); r.Refused > 0 || r.Good() == 0 {
			t.Errorf("%s: refused %d and served %d of %d", name, r.Refused, r.Good(), r.Offered)
		}
	}
}

// The first calls to finish are the short ones, so that a service seems to slow down as it fills.
func TestAColdStartIsNoOverload(t *testing.T) {
	for seed := range uint64(40) {
		s := sim.Scenario{
			Kind: sim.Shared, Capacity: 200, Load: 0.6, Length: 30, Seed: seed,
			Spread: []sim.Spread{sim.Exponential, sim.Heavy}[seed%2], Deadline: float64(seed / 2 % 2 * 20),
		}
		if r := play(t, &s); r.Refused > 0 {
			t.Errorf("%v, seed %d: refused %d of %d", s, seed, r.Refused, r.Offered)
		}
	}
}

func TestFailFastServerIsSparedItsFailures(t *testing.T) {
	s := sim.Scenario{Kind: sim.FailFast, Capacity: 20, Load: 3, Deadline: 6}
	if r := play(t, &s); r.Failed > r.Refused/5 {
		t.Errorf("%d calls failed at the server and %d were refused, want few to reach it", r.Failed, r.Refused)
	}
}
