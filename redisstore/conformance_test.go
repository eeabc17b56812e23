package redisstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/weirlimit/weir"
	"github.com/weirlimit/weir/internal/testenv"
	"github.com/weirlimit/weir/redisstore"
	"github.com/weirlimit/weir/storetest"
)

func newValkey(t *testing.T) *testenv.Redis {
	return testenv.NewServer(t, testenv.Program(t, "valkey-server", "run make tools, or brew install valkey"))
}

func TestConforms(t *testing.T) {
	for name, url := range map[string]func(*testing.T) string{
		"standalone": func(t *testing.T) string { return testenv.NewRedis(t).URL() + "?pool_size=2" },
		"valkey":     func(t *testing.T) string { return "valkey://" + newValkey(t).Addr },
		"cluster":    func(t *testing.T) string { return newCluster(t, 3).servers[0].URL() },
		"sentinel": func(t *testing.T) string {
			_, _, url := newSentinel(t)
			return url
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := open(t, url(t), patient())
			storetest.Run(t, s)
			must(t, s.Stats().LastError)
		})
	}
}

// ageless makes a limit count as changed just now at its first call, and as older than the test
// after that, since the real time that has passed means nothing on the test's clock.
// The suite looks at a key as soon as its limit changes.
type ageless struct {
	*redisstore.Store
	since map[string]time.Time // by name
}

func (a *ageless) Decide(ctx context.Context, entries []weir.Entry, hold bool) (weir.Holding, error) {
	for i := range entries {
		e := &entries[i]
		if e.LimitSince.IsZero() {
			continue
		}
		last, seen := a.since[e.Name]
		a.since[e.Name] = e.LimitSince
		if seen && !last.Equal(e.LimitSince) {
			e.LimitSince = time.Now().Add(time.Hour)
		} else {
			e.LimitSince = time.Now().AddDate(-200, 0, 0)
		}
	}
	return a.Store.Decide(ctx, entries, hold)
}

// setClock also drops the keys that would have expired, so that one which expires too soon
// shows as a wrong decision.
const setClock = `
redis.call('DEL', 'clock')
redis.call('RPUSH', 'clock', ARGV[1], ARGV[2])
for _, key in ipairs(redis.call('KEYS', 'weir:{*')) do
  local at = redis.call('PEXPIRETIME', key)
  if at > 0 and at * 1000 <= ARGV[1] * 1000000 + ARGV[2] then redis.call('DEL', key) end
end
return 1`

// clocked empties the server, and returns a store on it whose clock the test sets.
func clocked(t *testing.T, client *redis.Client) storetest.Clocked {
	must(t, client.FlushAll(t.Context()).Err())
	c := &ageless{newStore(t, client, patient(), redisstore.WithClockInKey()), make(map[string]time.Time)}
	return storetest.Clocked{Options: []weir.Option{weir.WithStore(c)}, Tick: time.Microsecond, Set: func(now time.Time) {
		must(t, redis.NewScript(setClock).Run(t.Context(), client, nil, now.Unix(), now.Nanosecond()/1000).Err())
	}}
}

func TestIsExact(t *testing.T) {
	t.Parallel()
	client := connect(t, testenv.NewRedis(t).Addr)
	storetest.RunExact(t, func(t *testing.T) storetest.Clocked { return clocked(t, client) })
}

// aged makes every limit as old as it is told, on the test's clock.
type aged struct {
	*redisstore.Store
	age time.Duration
}

func (a *aged) Decide(ctx context.Context, entries []weir.Entry, hold bool) (weir.Holding, error) {
	for i := range entries {
		entries[i].LimitSince = time.Now().Add(-a.age)
	}
	return a.Store.Decide(ctx, entries, hold)
}

// A key converts at its next call, as of the change. By then the window of the change may be over.
func TestUseEndsWithTheDayOnWhichTheCalendarChanged(t *testing.T) {
	client := connect(t, testenv.NewRedis(t).Addr)
	clock, month := clocked(t, client), time.Date(2100, time.March, 1, 0, 0, 0, 0, time.UTC)
	store := &aged{Store: newStore(t, client, patient(), redisstore.WithClockInKey())}
	k, err := weir.NewKeyed("plan", weir.FixedWindow(weir.PerMonth(10)), weir.WithStore(store))
	must(t, err)
	visits := []struct {
		at        time.Duration
		remaining int64
	}{{23 * time.Hour, 1}, {24 * time.Hour, 5}, {30 * time.Hour, 5}, {100 * time.Hour, 5}}

	clock.Set(month)
	for _, v := range visits {
		_, err := k.Take(t.Context(), v.at.String(), 4)
		must(t, err)
	}
	const changed = time.Hour
	must(t, k.SetLimit(weir.FixedWindow(weir.PerDay(5)).In(time.UTC)))
	for _, v := range visits {
		clock.Set(month.Add(v.at))
		store.age = v.at - changed
		d, err := k.Take(t.Context(), v.at.String(), 0)
		if must(t, err); d.Remaining != v.remaining {
			t.Errorf("%v into the month: %d remain, want %d", v.at, d.Remaining, v.remaining)
		}
	}
}
