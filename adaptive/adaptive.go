// Package adaptive limits concurrency without being given a number. It finds how many calls a service
// can take at once from their latency, errors and missed deadlines, and follows that figure as it changes.
//
// Calls beyond the limit wait in a short queue, which serves high priority first, takes turns between
// keys, and drops a call that can no longer meet its deadline.
//
// Use one Limiter for each thing that can be overloaded. It protects a service; it does not enforce a quota.
package adaptive

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// A Limiter admits as many concurrent calls as the service behind it turns into useful work.
// It is safe for concurrent use, starts no goroutine and needs no closing.
type Limiter struct {
	epoch   time.Time
	maxWait time.Duration

	mu       sync.Mutex
	control  controller
	meter    meter
	queue    queue
	free     *slot
	admitted int64
	refused  int64
	lastShed time.Duration // when a call was last refused for overload; 0 if none has been
	reason   Reason
	changes  [len(reasonNames)]int64
}

// An Option configures a Limiter.
type Option func(*config)

type config struct {
	lowest, highest int
	maxWait         time.Duration
}

// WithBounds keeps the limit between lowest and highest, inclusive. The defaults, which are also the
// widest bounds, are 1 and 100,000.
func WithBounds(lowest, highest int) Option {
	return func(c *config) { c.lowest, c.highest = lowest, highest }
}

// WithMaxWait caps the time a call spends in the queue; 0 turns the queue off. The default is five
// minutes. The queue sets itself a far shorter wait from the service's latency, so few programs need this.
func WithMaxWait(d time.Duration) Option {
	return func(c *config) { c.maxWait = d }
}

// New returns a Limiter. It needs no options.
func New(opts ...Option) (*Limiter, error) {
	c := config{lowest: 1, highest: maxLimit, maxWait: 5 * time.Minute}
	for _, opt := range opts {
		opt(&c)
	}
	if c.lowest < 1 || c.highest < c.lowest || c.highest > maxLimit {
		return nil, fmt.Errorf("adaptive: bounds %d to %d: want 1 <= lowest <= highest <= %d", c.lowest, c.highest, maxLimit)
	}
	if c.maxWait < 0 {
		return nil, fmt.Errorf("adaptive: max wait %v is negative", c.maxWait)
	}
	return &Limiter{epoch: time.Now(), maxWait: c.maxWait, control: newController(c.lowest, c.highest)}, nil
}

// A Priority orders waiting calls: higher ones are served first and shed last. Any value will do.
type Priority int

// Three priorities are enough for most programs.
const (
	Low    Priority = -1
	Normal Priority = 0
	High   Priority = 1
)

// Acquire is AcquireAs with the empty key and Normal priority.
func (l *Limiter) Acquire(ctx context.Context) (Permit, error) {
	return l.AcquireAs(ctx, "", Normal)
}

// AcquireAs returns a permit for one call, after a short wait if the limit is full. The caller must end
// it with Done. The deadline of ctx is the call's deadline: an answer after it counts as a miss.
//
// Waiting calls of one priority take turns by key, and the key with the most waiting is shed first.
//
// The error matches ErrOverloaded if the call was refused, and is that of ctx if ctx ended first.
func (l *Limiter) AcquireAs(ctx context.Context, key string, priority Priority) (Permit, error) {
	if err := ctx.Err(); err != nil {
		return Permit{}, err
	}
	deadline := never
	if t, ok := ctx.Deadline(); ok {
		deadline = t.Sub(l.epoch)
	}
	now := l.now()

	l.mu.Lock()
	now = l.meter.advance(now)
	l.meter.offered++
	if l.queue.len > 0 || !l.vacant() {
		return l.wait(ctx, &waiter{key: key, priority: priority, arrived: now, deadline: deadline})
	}
	p := l.admit(now, deadline)
	l.mu.Unlock()
	return p, nil
}

// never is the deadline of a call that has none.
const never = time.Duration(1<<63 - 1)

// now reads only the monotonic clock, at half the cost of time.Now.
func (l *Limiter) now() time.Duration { return time.Since(l.epoch) }

// vacant reports whether a call can be admitted at once.
func (l *Limiter) vacant() bool { return l.meter.taken() < l.control.limit }

// steer hands a finished round to the controller, and gives any free slots to waiters.
func (l *Limiter) steer() {
	m, c := &l.meter, &l.control
	switch stalled := l.stalled(); {
	case m.due(c) || stalled && m.calls() >= minRound:
		m.waiting, m.stalled, m.lately = float64(l.queue.len), stalled, m.recent
		next, why := c.next(&m.round)
		if next.alarm.recovering && (why == Deadlines || why == Failures) {
			m.since = m.now // only new calls can show that the collapse has passed
		}
		l.apply(next, why)
		m.reset()
	case c.limit > c.proven && m.pace(c) > 2.6:
		l.apply(c.reverted())
	}
	if l.stalled() {
		l.apply(c.raised(m.inFlight + m.inFlight/4 + 1))
	}
	for l.queue.len > 0 && l.vacant() {
		w := l.queue.next(l.stale)
		w.wake(l.admit(w.arrived, w.deadline), nil)
	}
}

// stalled reports whether calls wait for streams that have all begun. Those may hold their slots for
// hours, and until then no round would end.
func (l *Limiter) stalled() bool {
	return l.queue.len > 0 && l.meter.unanswered == 0 && l.meter.inFlight >= l.control.limit && !l.control.overload.proven
}

func (l *Limiter) apply(c controller, why Reason) {
	if c.limit != l.control.limit {
		l.reason = why
		l.changes[why]++
	}
	l.control = c
}
