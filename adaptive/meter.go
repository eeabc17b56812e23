package adaptive

import (
	"math"
	"time"
)

const (
	minRound  = 4  // calls in a round, at least
	idleRound = 64 // and while the limit is out of reach and nothing goes wrong
	// minRoundTime keeps the controller's own work small beside a service that takes microseconds.
	minRoundTime = float64(500 * time.Microsecond)
)

// A meter turns calls into rounds.
type meter struct {
	round
	now        time.Duration
	since      time.Duration // the outcomes of calls that began before this are old news
	allLoad    float64       // load since the start
	inFlight   int
	unanswered int
	peak       int     // most calls in flight during this round
	recent     float64 // mean latency of recent successes
	successes  int     // behind that mean, up to its memory

	// A call that is given up at its deadline may go on running. It keeps a slot as a ghost, which fades.
	ghosts float64
	fading float64 // the mean life of a ghost
	misses int     // ghosts in a row that were the only call in flight
}

// ghostSlots is the number of slots that ghosts keep.
func (m *meter) ghostSlots() int { return int(m.ghosts + 0.5) }

// taken is the number of slots in use.
func (m *meter) taken() int { return m.inFlight + m.ghostSlots() }

// typical is the recent latency of a success, or 0 before the first.
func (m *meter) typical() time.Duration { return time.Duration(m.recent) }

// advance accounts for the time up to now. Callers read the clock before they lock, so now may be
// stale; advance returns the later reading.
func (m *meter) advance(now time.Duration) time.Duration {
	if now > m.now {
		dt := float64(now - m.now)
		m.now = now
		m.elapsed += dt
		m.busy += dt * float64(m.unanswered)
		load := dt * float64(m.inFlight)
		if m.ghosts > 0 {
			load += m.fade(dt)
		}
		m.load += load
		m.allLoad += load
	}
	return m.now
}

// fade lets dt pass for the ghosts, and returns their number integrated over it.
func (m *meter) fade(dt float64) float64 {
	left := m.ghosts * math.Exp(-dt/m.fading)
	stayed := (m.ghosts - left) * m.fading
	if m.ghosts, m.haunted = left, m.haunted+stayed; left < 0.05 {
		m.ghosts = 0
	}
	return stayed
}

// haunt adds a ghost for a call of about the given length. When even one call at a time keeps timing out,
// abandoned work may be piling up faster than it drains, so each ghost stays longer than the last.
func (m *meter) haunt(length float64) {
	if m.misses++; m.inFlight > 0 {
		m.misses = 0
	}
	m.ghosts, m.fading = m.ghosts+1, max(length, 1)*(0.33+1.5*float64(min(max(m.misses-3, 0), 8)))
}

func (m *meter) begin(s *slot) {
	m.inFlight++
	m.unanswered++
	m.peak = max(m.peak, m.inFlight)
	s.start, s.level, s.allLoad, s.answered = m.now, float64(m.taken()), m.allLoad, false
	m.admitted.add(s.level)
}

// answer records the end of a call's latency.
func (m *meter) answer(s *slot, failed bool) {
	s.answered = true
	m.unanswered--
	took, allowed, over := float64(m.now-s.start), float64(s.deadline-s.arrived), float64(m.now-s.deadline)
	givenUp := failed && over >= 0 && over < took/16
	if givenUp {
		m.haunt(min(max(took, 2*m.recent), allowed))
	} else {
		m.misses = 0
	}
	if s.start < m.since {
		return
	}
	m.latency.add(took)
	m.entered += s.level
	m.lived += m.allLoad - s.allLoad
	if s.deadline != never {
		m.allowed.add(allowed)
	}
	switch missed := over > 0 || givenUp; {
	case missed && took >= min(0.75*allowed, 3*m.recent):
		m.late++
	case givenUp:
		m.cutOff++
	case failed && !missed:
		m.failed.add(s.level)
		m.wasted += took
	default: // in time, or as quick as usual after a long wait in the queue
		m.good.add(s.level)
		m.successes = min(m.successes+1, max(m.peak, idleRound))
		m.recent += (took - m.recent) / float64(m.successes)
	}
}

// end records the end of a call. A stream that fails after its first byte counts once each way.
func (m *meter) end(s *slot, failed, canceled bool) {
	m.inFlight--
	switch {
	case !s.answered && canceled:
		m.unanswered--
	case !s.answered:
		m.answer(s, failed)
	case failed && !canceled:
		m.failed.add(s.level)
	}
}

// due reports whether the round is over.
func (m *meter) due(c *controller) bool {
	calls, peak := m.calls(), float64(m.peak)
	if c.alarm.recovering {
		return calls >= float64(max(c.limit/2, 3))
	}
	if calls < idleRound && m.good.n == calls && m.peak+m.ghostSlots() < c.limit || m.elapsed < minRoundTime {
		return false
	}
	size, spread := max(peak, minRound), min(c.gauge.spread, 2)
	if c.belief != nil {
		size = max(size, 6.5+3.3*spread)
	}
	if c.overload.proven { // long calls and abandoned work are slow to show what a limit does
		size = max(size, peak*(1+0.28*spread+7.5*min(c.gauge.lateShare, 0.25)))
	}
	// A round that is far slower than expected need not run to its end. The first few set the expectation.
	if c.gauge.samples >= 3 && calls >= max(0.3*size, 10) && m.pace(c) > 2.1 {
		return true
	}
	// Quick failures are no sign that the slots have turned over.
	return calls-m.failed.n >= size || calls >= size && m.elapsed >= m.recent && m.latency.sum >= m.busy/2
}

// pace is the time spent in this round so far, over what c expected. Even calls all finish at the end
// of a round, so those under way count as nearly done.
func (m *meter) pace(c *controller) float64 {
	return m.busy / (c.usual * (m.good.n + float64(m.unanswered)*max(0.9-c.gauge.spread, 0.2) + 3))
}

func (m *meter) reset() { m.round, m.peak = round{}, m.inFlight }
