package redisstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"slices"
	"time"

	"github.com/weirlimit/weir"
)

// The script takes its keys, then one argument with every op, then one for each
// distinct limit. Numbers are little-endian doubles unless a width is given:
//
//	ops     deadline, process id (8 bytes), op...
//	op      code (1), key's number (2), limit's number (2), cost, limit's age or -1 for a claim's own
//	        and if detailed: held, ahead, late, longest delay, flags (1: first, 2: the call is a hold), hold id (8)
//	limit   as it is stored; for a calendar window, then the start of a recent window and the two ends after it
//	reply   the server's time, then unless the deadline has passed, an answer for each op
//	answer  status (1), remaining, retry after, reset after, delay

type opcode byte

const (
	opTake   opcode = iota // decide, and charge if the whole chain fits
	opPeek                 // decide, and charge nothing
	opUpdate               // of a hold: cost is its total, ahead what to assume if it is gone, first ends it
	opCharge
	opRefund
	opReset
	opLeave

	chained  opcode = 8 // all or nothing with the next op
	detailed opcode = 16
)

const (
	statusAllowed = iota
	statusRefused
	statusNever
	statusBusy

	statusForeign = 12 + iota
	statusNewer
	statusOtherAlgorithm
	statusStale
)

const (
	formatVersion = 1
	headerSize    = 16
	answerSize    = 33
)

// op is one entry on its way to the script.
type op struct {
	code  opcode
	key   string // in Redis
	hold  uint64
	index int         // among the entries of its call
	entry *weir.Entry // is given the answer
	holds bool        // the caller asked for a hold, which moves the key to its limit even at no cost

	unanswered <-chan struct{} // set if the caller stopped waiting; closed when the op has run or never will
}

// request is the ops for one run of the script.
type request struct {
	evaluation
	limits []weir.Limit
	ops    []byte
	count  int
	reply  string
	err    error
}

func newRequest(s *script) *request {
	return &request{evaluation: evaluation{script: s, args: make([]any, 3, 8)}, ops: make([]byte, headerSize, 128)}
}

// add appends ops as one chain, and returns the number of the first answer.
func (r *request) add(ops []op, now time.Time) int {
	for i := range ops {
		o, e := &ops[i], ops[i].entry
		if last, _ := r.args[len(r.args)-1].(string); last != o.key {
			r.args = append(r.args, o.key)
		}
		limit := slices.Index(r.limits, e.Limit)
		if limit < 0 {
			limit, r.limits = len(r.limits), append(r.limits, e.Limit)
		}
		code := o.code
		if i < len(ops)-1 {
			code |= chained
		}
		if o.hold != 0 || e.Ahead != 0 || e.Late != 0 || e.MaxDelay != 0 || e.First {
			code |= detailed
		}
		b := appendUint(appendUint(append(r.ops, byte(code)), int64(len(r.args)-3), 2), int64(limit+1), 2)
		age := -time.Microsecond
		if !e.LimitSince.IsZero() {
			age = max(now.Sub(e.LimitSince), 0)
		}
		b = appendNumbers(b, e.Cost, age.Microseconds())
		if code&detailed != 0 {
			b = appendNumbers(b, e.Held, e.Ahead, e.Late.Microseconds(), micros(e.MaxDelay))
			if b = append(b, 0); e.First {
				b[len(b)-1] = 1
			}
			if o.holds {
				b[len(b)-1] |= 2
			}
			b = binary.LittleEndian.AppendUint64(b, o.hold)
		}
		r.ops = b
	}
	r.count += len(ops)
	return r.count - len(ops)
}

// seal completes the arguments. now and deadline are in the server's time.
func (r *request) seal(process uint64, now time.Time, deadline int64) {
	binary.LittleEndian.AppendUint64(appendNumbers(r.ops[:0], deadline), process)
	if r.args[2] == nil {
		r.args[2] = len(r.args) - 3
	}
	r.args = append(r.args[:3+r.args[2].(int)], r.ops)
	for _, limit := range r.limits {
		r.args = append(r.args, encodeLimit(limit, now))
	}
}

func encodeLimit(limit weir.Limit, now time.Time) []byte {
	count, period := fraction(limit)
	extra := micros(limit.WarmUp())
	if limit.Zone() != nil {
		extra = int64(crc32.ChecksumIEEE([]byte(limit.Zone().String())))
	}
	b := append(make([]byte, 0, 52), formatVersion, byte(limit.Algorithm()))
	b = appendUint(appendUint(appendUint(appendUint(b, count, 7), period, 7), limit.Burst(), 6), extra, 6)
	if limit.Zone() != nil { // Lua has no calendar
		recently := now.Add(-time.Hour)
		from := limit.WindowEnd(recently.Add(-2 * limit.Rate().Period))
		first := limit.WindowEnd(from)
		for !first.After(recently) {
			from, first = first, limit.WindowEnd(first)
		}
		b = appendNumbers(b, from.UnixMicro(), first.UnixMicro(), limit.WindowEnd(first).UnixMicro())
	}
	return b
}

// fraction returns a limit's rate as a count per microseconds, both below 2^52.
// A bucket's is exact, unless its period is over 52 days and not whole microseconds.
func fraction(limit weir.Limit) (count, period int64) {
	rate := limit.Rate()
	switch {
	case !limit.Algorithm().IsBucket():
		return rate.Count, micros(rate.Period)
	case rate.Count == 0:
		return 0, 1 << 40 // fine enough to keep a part of a token through a change of limit
	case rate.Period%time.Microsecond != 0 && rate.Period < 1<<52:
		return rate.Count * 1000, int64(rate.Period)
	}
	return rate.Count, micros(rate.Period)
}

// errStale is a calendar worked out for another time than the server's. Nothing was charged.
var errStale = errors.New("redisstore: the server's clock has moved")

// answer gives e the nth answer of the reply.
func (r *request) answer(n int, e *weir.Entry) error {
	a := r.reply[8+n*answerSize:][:answerSize]
	switch status := a[0]; status {
	case statusForeign:
		return fmt.Errorf("%w state: the Redis key for limit %q holds something that weir did not write", weir.ErrInvalid, e.Name)
	case statusNewer:
		return fmt.Errorf("%w state: limit %q was stored by a later version of weir", weir.ErrInvalid, e.Name)
	case statusOtherAlgorithm:
		return fmt.Errorf("%w state: limit %q is stored under another algorithm than %s: give it a new name", weir.ErrInvalid, e.Name, e.Limit.Algorithm())
	case statusStale:
		return errStale
	default:
		e.Decision = weir.Decision{
			Allowed: status == statusAllowed, Never: status == statusNever, Busy: status == statusBusy,
			Remaining: int64(number(a[1:])), Limit: e.Limit.Burst(),
			RetryAfter: duration(a[9:]), ResetAfter: duration(a[17:]), Delay: duration(a[25:]),
		}
		return nil
	}
}

func micros(d time.Duration) int64 { return int64(d/time.Microsecond + min(d%time.Microsecond, 1)) }

func appendUint(b []byte, n int64, width int) []byte {
	return binary.LittleEndian.AppendUint64(b, uint64(n))[:len(b)+width]
}

func appendNumbers(b []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return b
}

func number(s string) float64 { return math.Float64frombits(binary.LittleEndian.Uint64([]byte(s[:8]))) }

func duration(s string) time.Duration {
	if us := number(s); us < math.MaxInt64/1000 {
		return time.Duration(us) * time.Microsecond
	}
	return math.MaxInt64
}
