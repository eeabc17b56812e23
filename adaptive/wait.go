package adaptive

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// ErrOverloaded matches every refusal. The other errors tell refusals apart.
var (
	ErrOverloaded = errors.New("adaptive: service overloaded")
	ErrQueueFull  = fmt.Errorf("%w: queue full", ErrOverloaded)
	ErrTimeout    = fmt.Errorf("%w: no slot came free in time", ErrOverloaded)
)

const (
	maxWaiters = 100_000 // caps the queue whatever the limit
	lastChance = 2       // usual latencies before its deadline at which a call can wait no longer
)

// RetryAfter suggests how long a refused caller should stay away: the time to clear the calls now in
// flight and waiting, or a second while that is unknown. It is a hint, not a promise of admission.
func (l *Limiter) RetryAfter() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.meter.typical() == 0 {
		return time.Second
	}
	return scale(l.meter.typical(), 1+float64(l.queue.len)/float64(l.control.limit))
}

// wait queues w until it is admitted or refused. It is called with l.mu held, and releases it.
func (l *Limiter) wait(ctx context.Context, w *waiter) (Permit, error) {
	w.ready = make(chan struct{})
	l.enqueue(w)
	for nap := l.review(w); w.lane != nil; nap = l.review(w) {
		l.mu.Unlock()
		if w.sleep(ctx, nap) {
			return w.permit, w.err
		}
		l.mu.Lock()
		l.meter.advance(l.now())
		if err := ctx.Err(); err != nil && w.lane != nil {
			l.queue.remove(w)
			if w.err = err; errors.Is(err, context.DeadlineExceeded) {
				l.refused++
			}
		}
		l.steer()
	}
	l.mu.Unlock()
	return w.permit, w.err
}

func (l *Limiter) enqueue(w *waiter) {
	l.queue.push(w)
	l.steer()
	for l.queue.len > l.room() {
		l.refuse(l.queue.evict(), ErrQueueFull)
	}
}

// review admits or refuses w if its time has come. If w is still queued, it returns when to look again.
func (l *Limiter) review(w *waiter) time.Duration {
	m := &l.meter
	left := l.patience(w) - (m.now - w.arrived)
	// The limit gives way early enough for the call to finish in time.
	switch spare := min(left, w.deadline-m.now-scale(m.typical(), lastChance)); {
	case w.lane == nil:
	case spare <= 0 && l.givesWay(w):
		l.queue.remove(w)
		w.wake(l.admit(w.arrived, w.deadline), nil)
	case left <= 0:
		l.queue.remove(w)
		l.refuse(w, ErrTimeout)
	case spare > 0 && !l.control.overload.proven:
		left = spare
	}
	if m.inFlight == 0 { // only ghosts are in the way, and they wake no one
		left = min(left, time.Duration(m.fading/4)+1)
	}
	return left
}

// sleep reports whether w was woken before d passed or ctx ended.
func (w *waiter) sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-w.ready:
		return true
	case <-timer.C:
	case <-ctx.Done():
	}
	return false
}

func (l *Limiter) refuse(w *waiter, err error) {
	l.refused++
	l.meter.refused++
	l.lastShed = max(l.meter.now, 1)
	w.wake(Permit{}, err)
}

// shedding reports whether calls were refused lately. Then the queue is short and serves the newest
// call first, since it has the most time left. Otherwise the queue is long, to ride out a burst.
func (l *Limiter) shedding() bool {
	return l.control.overload.proven && l.lastShed > 0 && l.meter.now-l.lastShed <= l.turns(16, 256)
}

// givesWay reports whether a call that cannot wait longer is admitted above the limit. A refusal needs
// evidence of overload, and a limit that is still finding its level is none.
func (l *Limiter) givesWay(w *waiter) bool {
	m, c := &l.meter, &l.control
	return m.inFlight < min(c.reach, c.highest) && w.deadline-w.arrived > m.typical() &&
		m.missed() <= m.good.n/2 && (c.belief == nil || m.pace(c) <= 1.25)
}

// stale reports whether w has waited so long that a newer call would make better use of a slot.
func (l *Limiter) stale(w *waiter) bool {
	now := l.meter.now
	return l.shedding() || w.deadline-now <= scale(l.meter.typical(), lastChance) ||
		l.control.overload.suspected() && now-w.arrived > l.turns(1.5, 8)
}

// room is the number of calls that may wait.
func (l *Limiter) room() int {
	switch limit := l.control.limit; {
	case !l.control.overload.proven:
		return min(4*limit+8192, maxWaiters)
	case l.shedding() && l.control.gusty == 0:
		return min(limit+16, maxWaiters)
	default:
		return min(4*limit+64, maxWaiters)
	}
}

// patience is how long w may wait in all.
func (l *Limiter) patience(w *waiter) time.Duration {
	typical := l.meter.typical()
	spare := w.deadline - w.arrived - typical
	switch {
	case typical == 0:
		spare /= 2
	case !l.control.overload.proven:
	case l.shedding():
		// Fresh calls are plenty, so none need take a risk. Some wait is left, for priorities and keys to act on.
		spare = max(spare-scale(typical, l.control.gauge.margin()), spare/4)
		times := 1.0
		if l.control.gusty > 0 && w.deadline != never { // the next lull may serve it
			times = 7
		}
		spare = min(spare, l.turns(times, 8))
	default:
		spare = min(spare, l.turns(8, 64))
	}
	return min(spare, l.maxWait)
}

// turns is the time for the service to turn over all its slots some times, and then finish some calls.
// The second term matters at small limits, where chance sets the wait.
func (l *Limiter) turns(times, calls float64) time.Duration {
	return scale(l.meter.typical(), times+calls/float64(l.control.limit))
}

func scale(d time.Duration, by float64) time.Duration { return time.Duration(float64(d) * by) }
