package adaptive

import "math"

// An overload is the case for refusing calls. Until it is proven the queue is long, and the limit gives
// way to a call that cannot wait.
type overload struct {
	proven   bool
	backlog  float64 // calls that arrived beyond those answered, since the limit stopped climbing
	evidence float64 // the logarithm of the odds against the service serving them all
}

func (o *overload) suspected() bool { return o.proven || o.evidence > 0 }

func (o *overload) count(r *round) { o.backlog = max(o.backlog+r.offered-r.calls(), 0) }

// weigh takes in a round at a full limit. chance is the probability that some limit would serve every caller.
func (o *overload) weigh(r *round, limit int, chance float64, climbing bool) {
	switch o.count(r); {
	case climbing || o.backlog == 0:
		o.backlog, o.evidence = 0, 0
	case o.backlog > float64(2*limit+44):
		o.evidence -= math.Log(min(max(chance, 1e-9), 0.85))
	}
	o.proven = o.proven || o.evidence > 5
}
