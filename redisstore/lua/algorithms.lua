-- Each algorithm mirrors the Go package algo:
--   advance(s, r, t)          moves s on to the time t
--   room(s, r)                the largest cost that fits, holds aside
--   wait(s, r, need, ahead)   how long until need fits behind ahead
--   add(s, r, n, late)        charges n, or refunds -n
--   convert(s, r, old)        moves s from the rule old to r
-- They are made on demand, since a script builds its functions on every run.
local MAX_USED, MAX_LOG_CHARGE = 2 ^ 42 - 1, 2 ^ 32

-- A bucket holds a whole tokens and b / period of another, as of stamp.
local function bucket()
  local function advance(s, r, t)
    s.now = t
    local a, b = s.a, s.b
    if t == s.stamp or a + b == 0 then return end
    local whole, part = muldiv(t - s.stamp, r.count, r.period)
    if whole > a or whole == a and part >= b then
      -- An empty bucket remembers since when, for a late waiter.
      s.stamp, s.a, s.b = min(s.stamp + ceil((a * r.period + b) / r.count), t), 0, 0
    elseif part > b then
      s.stamp, s.a, s.b = t, a - whole - 1, b - part + r.period
    else
      s.stamp, s.a, s.b = t, a - whole, b - part
    end
  end

  local function wait(s, r, need, ahead)
    local over = s.a + ahead + need - r.burst
    if over < 0 then return 0 end
    local whole, part = muldiv(over, r.period, r.count)
    return whole + ceil((part + s.b) / r.count)
  end

  return {
    advance = advance,
    wait = wait,
    room = function(s, r) return r.burst - s.a - (s.b > 0 and 1 or 0) end,
    add = function(s, r, n, late)
      if s.a + s.b == 0 then s.stamp = max(s.stamp, s.now - late) end
      s.a = s.a + n
      if s.a < 0 then s.a, s.b = 0, 0 elseif s.a > 2 ^ 52 then s.a = 2 ^ 52 end
      if n > 0 and r.warm > 0 then -- x.c is when the bucket is warm, x.d when it is cold again
        local x = more(s)
        if s.now >= x.d then x.c = s.now + r.warm end
        local left = min(x.c - s.now, r.warm)
        if left > 0 then
          local short = 0.9 * left / r.warm
          local whole, part = math.modf(min(n * short / (1 - short), left * short / 2 * r.count / r.period))
          part = s.b + floor(part * r.period)
          s.a, s.b = s.a + whole + floor(part / r.period), part % r.period
        end
        x.d = s.now + wait(s, r, r.burst, 0) + r.warm
      end
      if late > 0 then advance(s, r, s.now) end
    end,
    convert = function(s, r, old)
      local part, rest = muldiv(s.b, r.period, old.period)
      s.b = part + min(rest, 1)
      if s.b == r.period then s.a, s.b = s.a + 1, 0 end
      if s.a >= r.burst then s.a, s.b = r.burst, 0 end
      if s.x and r.warm == 0 then s.x.c, s.x.d = 0, 0 end
    end,
  }
end

-- spill says how many windows on need lands, and what fills that window before it.
local function spill(r, used, need, ahead)
  local over = max(ahead - max(r.count - used, 0), 0)
  local full = floor((over + max(need, 1) - 1) / r.count)
  return full + 1, max(over - full * r.count, 0)
end

-- A fixed window has used a, and ends at b.
local function fixed()
  local function ending(r, t)
    -- A change of limit may be older than the calendar. Its window is then over at the calendar's start.
    if r.ends then return r.ends[t < r.ends[1] and 1 or t < r.ends[2] and 2 or 3] end
    return t - t % r.period + r.period
  end

  return {
    advance = function(s, r, t)
      s.stamp, s.now = t, t
      if t >= s.b or s.a == 0 then s.a, s.b = 0, ending(r, t) end
    end,
    room = function(s, r) return r.burst - s.a end,
    wait = function(s, r, need, ahead)
      if s.a + ahead + need <= r.count then return 0 end
      return (spill(r, s.a, need, ahead) - 1) * r.period + s.b - s.now
    end,
    add = function(s, _, n) s.a = min(max(s.a + n, 0), MAX_USED) end,
    convert = function(s, r) s.a, s.b = min(s.a, r.burst), ending(r, s.now) end,
  }
end

-- A sliding window has used a in the window that holds stamp, and b in the one before.
local function sliding()
  local function used(s, r) return muldiv(s.b, r.period - s.now % r.period, r.period) + s.a end

  local function fades(r, prev, spare)
    if prev <= spare then return 0 end
    local whole, rest = muldiv(spare + 1, r.period, prev)
    return r.period - whole - min(rest, 1) + 1
  end

  return {
    advance = function(s, r, t)
      local windows = floor(t / r.period) - floor(s.stamp / r.period)
      if windows > 0 then s.a, s.b = 0, windows == 1 and s.a or 0 end
      s.stamp, s.now = t, t
    end,
    room = function(s, r) return r.burst - used(s, r) end,
    wait = function(s, r, need, ahead)
      local into, spare = s.now % r.period, r.count - s.a - ahead - need
      if spare >= 0 then return max(fades(r, s.b, spare) - into, 0) end
      local windows, before = spill(r, s.a, need, ahead)
      local prev = windows == 1 and max(s.a, min(s.a + ahead, r.count)) or r.count
      return windows * r.period - into + fades(r, prev, r.count - before - need)
    end,
    add = function(s, _, n) s.a, s.b = min(max(s.a + n, 0), MAX_USED), max(s.b + min(s.a + n, 0), 0) end,
    convert = function(s, r, old)
      local kept = min(used(s, old), r.burst)
      if r.period ~= old.period or kept == 0 or kept == r.burst then s.a, s.b = kept, 0 end
    end,
  }
end

-- A sliding log has the entries from a up to b, each a time and a running total, 32 to
-- a field. x.c is the total before entry a, and x.d the total after the last.
local function log()
  local function chunk(i) return 'l' .. pack('<I6', floor(i / 32)) end
  local function entry(s, i) return unpack('<dd', field(s, chunk(i)), i % 32 * 16 + 1) end

  -- search returns the first entry whose time (1) or total (2) is above value.
  local function search(s, column, value)
    local low, high, probe = s.a, s.b, s.a -- the answer is most often the oldest
    while low < high do
      if select(column, entry(s, probe)) > value then high = probe else low = probe + 1 end
      probe = floor((low + min(high, 2 * low - s.a + 1)) / 2)
      if probe == high then probe = high - 1 end
    end
    return low
  end

  local function find(s, n) return n == s.x.d - s.x.c and s.b - 1 or search(s, 2, s.x.c + n - 1) end

  local function drop(s, first)
    if first == s.a then return end
    s.x.c = select(2, entry(s, first - 1))
    for i = s.a - s.a % 32, first - 32, 32 do setField(s, chunk(i), false) end
    s.a = first
  end

  -- last makes entry i the last one.
  local function last(s, i, at, total)
    for j = i - i % 32 + 32, s.b, 32 do setField(s, chunk(j), false) end
    local before = i % 32 > 0 and field(s, chunk(i)):sub(1, i % 32 * 16) or ''
    setField(s, chunk(i), before .. pack('<dd', at, total))
    s.b, s.x.d = i + 1, total
  end

  return {
    advance = function(s, r, t)
      s.stamp, s.now = t, t
      more(s)
      drop(s, search(s, 1, t - r.period))
    end,
    room = function(s, r) return r.burst - (s.x.d - s.x.c) end,
    wait = function(s, r, need, ahead)
      local periods = floor(max(need + ahead - 1, 0) / r.count)
      local over = s.x.d - s.x.c + need + ahead - (periods + 1) * r.count
      return periods * r.period + (over > 0 and entry(s, find(s, over)) + r.period - s.now or 0)
    end,
    add = function(s, r, n)
      local x = s.x
      local used = x.d - x.c + min(n, MAX_LOG_CHARGE)
      if used <= 0 then
        drop(s, s.b)
      elseif n < 0 then
        local i = find(s, used)
        last(s, i, entry(s, i), x.c + used)
      else
        last(s, s.b > s.a and entry(s, s.b - 1) == s.now and s.b - 1 or s.b, s.now, x.c + used)
        if used > r.burst then drop(s, find(s, used - r.burst)) end
      end
    end,
    convert = function(s, r)
      local base = s.x.d - r.burst
      if base > s.x.c then
        drop(s, search(s, 2, base))
        s.x.c = base
      end
    end,
  }
end

local function concurrency()
  local function nothing() return 0 end
  return {
    advance = function(s, _, t) s.stamp, s.now = t, t end,
    room = function(_, r) return r.burst end,
    wait = nothing, add = nothing, convert = nothing,
  }
end

local makers, algorithms = {bucket, bucket, fixed, sliding, log, concurrency}, {}

local function algorithm(kind)
  algorithms[kind] = algorithms[kind] or makers[kind]()
  return algorithms[kind]
end
