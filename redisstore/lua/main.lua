-- Deciding each op.
local CHAINED, DETAILED, BUSY_RETRY = 8, 16, 1000000

local rules = {}
for i = 2, #ARGV do
  local r = parseRule(ARGV[i]:sub(1, 28))
  if #ARGV[i] > 28 then
    local from, first, second = unpack('<ddd', ARGV[i], 29)
    r.ends, r.stale = {from, first, second}, now < from or now >= second
  end
  rules[i - 1] = r
end

local states = {}

local function copy(t)
  if not t then return nil end
  local c = {}
  for k, v in pairs(t) do c[k] = v end
  return c
end

-- viewOf returns a copy of s under r. It is stored only if it is given to keep.
local function viewOf(s, r)
  local view, old, refusal = copy(s), s.rule, s.refusal
  view.base, view.rule, view.x, view.fields, view.changed = s, r, copy(s.x), copy(s.fields), copy(s.changed)
  setRefusal(view)
  if old.text ~= r.text then
    local refused = refusal and refusal.text == r.text
    old.algo.advance(view, old, max(s.now, refused and refusal.at or now))
    r.algo.convert(view, r, old)
  end
  return view
end

-- keep has s stored, as written under a claim's own limit or not.
local function keep(s, own)
  states[s.key], s.base, s.own, s.dirty = s, nil, own, true
end

-- open returns the state of key for op, whose limit r has been in force for age, or is a claim's own
-- if that is negative. Unless r replaces the stored limit, an op that could move the key
-- gets a view under r, and the others get the state under its own rule.
local function open(key, r, age, op)
  local s = states[key]
  if not s then
    s = load(key, r, age < 0)
    states[key] = s
  elseif s.rule == r and s.now >= now and not s.refusal then
    return s
  end
  if s.fault then return s end
  if r.stale then return {fault = STALE} end
  local old = s.rule
  if old.text == r.text then
    s.rule = r
  elseif old.kind ~= r.kind then
    return {fault = OTHER_ALGORITHM}
  elseif age >= 0 and not s.own and s.now <= now - age then
    old.algo.advance(s, old, now - age)
    r.algo.convert(s, r, old)
    setRefusal(s)
    s.rule, s.dirty = r, true
  end
  if op <= PEEK or op == CHARGE then
    if s.rule ~= r or s.refusal then s = viewOf(s, r) end
  elseif s.rule ~= r and old.kind == FIXED and old.warm > 0 and not old.ends and (s.a == 0 or now >= s.b) then
    s = viewOf(s, r) -- a new window needs a calendar, and only r has one
    keep(s, age < 0)
  end
  if s.x and s.x.holds > 0 and s.x.soonest <= now then expireHolds(s) end
  if not s.refusal or op == REFUND or op == RESET then s.rule.algo.advance(s, s.rule, s.now > now and s.now or now) end
  return s
end

-- read returns the op at offset, and the offset of the next.
local function read(offset)
  local code, key, rule, cost, age, after = unpack(OP, ops, offset)
  local s = open(KEYS[key], rules[rule], age, code % CHAINED)
  if code < DETAILED then return after, code, s, cost, 0, 0, 0, 0, false, age < 0 end
  local held, ahead, late, maxDelay, flags, id, last = unpack('<ddddBc8', ops, after)
  return last, code - DETAILED, s, cost, held, ahead, late, maxDelay, flags % 2 == 1, age < 0, id, flags >= 2
end

local function delay(s, r)
  return r.kind == LEAKY and r.algo.wait(s, r, r.burst, s.held) or 0
end

-- judge returns whether cost fits, the room, and all that is ahead of it.
local function judge(s, cost, ahead, maxDelay, first)
  local r = s.rule
  local room = r.algo.room(s, r)
  if s.x then ahead = ahead + placesAhead(s, process, first, ahead > 0) end
  if cost <= 0 then return cost == 0 and room >= s.held, room, ahead end
  return cost <= room - s.held - ahead and (maxDelay == 0 or delay(s, r) <= maxDelay), room, ahead
end

-- refusal says whether to try again, and when.
local function refusal(s, room, cost, ahead, maxDelay)
  local r = s.rule
  if cost == 0 then ahead = 0 end
  if cost < 0 or cost > r.burst or r.count == 0 and cost > room then return NEVER, 0 end
  if r.count == 0 then return BUSY, BUSY_RETRY end
  if cost + s.held > r.burst then return BUSY, max(BUSY_RETRY, r.algo.wait(s, r, cost, ahead + s.held)) end
  local retry = r.algo.wait(s, r, cost + s.held, ahead)
  if maxDelay > 0 then retry = max(retry, delay(s, r) - maxDelay) end
  return REFUSED, retry + s.now - now
end

local function resetAfter(s, r, room)
  return r.count > 0 and room < r.burst and r.algo.wait(s, r, r.burst, 0) or 0
end

-- noteRefusal stores only that the view s was refused.
local function noteRefusal(s, room)
  local r, base = s.rule, s.base
  if base.rule.text == r.text or base.refusal and base.refusal.text == r.text then return end
  local stock = r.kind == TOKEN and r.count == 0
  setRefusal(base, {text = r.text, at = s.now, freshAt = stock and EXACT or s.now + resetAfter(s, r, room)})
end

-- Only an admitted cost or hold moves a key to another rule: after a look or a refusal
-- that would forgive what it used beyond that rule's burst.
local function decide(s, commit, cost, held, ahead, late, maxDelay, first, own, id, holds)
  local r = s.rule
  local algo = r.algo
  local fits, room, before = judge(s, cost, ahead, maxDelay, first)
  local status, retry, turn = ALLOWED, 0, 0
  if not fits then
    status, retry = refusal(s, room, cost, before, maxDelay)
    if s.base and cost > 0 and cost <= r.burst then noteRefusal(s, room) end
  else
    if r.kind == LEAKY then turn = delay(s, r) end
    if commit and cost > 0 then
      if cost > held then algo.add(s, r, cost - held, late) end
      if held > 0 then setHold(s, id, nil, held, cost - held) end
      room = algo.room(s, r)
      keep(s, own)
    elseif commit and holds and s.base and s.base.rule.text ~= r.text then
      keep(s, own)
    end
  end
  if first then setPlace(s.base or s, process, (status == REFUSED or status == BUSY) and cost or nil) end
  local remaining = room - s.held - before
  return pack(ANSWER, status, remaining > 0 and remaining or 0, retry, resetAfter(s, r, room), turn)
end

-- allFit reports whether every op of the chain that starts at offset fits.
local function allFit(offset)
  repeat
    local after, code, s, cost, _, ahead, _, maxDelay, first = read(offset)
    if s.fault or not judge(s, cost, ahead, maxDelay, first) then return false end
    offset = after
  until code < CHAINED
  return true
end

-- change makes a change, and answers whether it was applied.
local function change(s, op, cost, held, assumed, maxDelay, ends, own, id)
  local r = s.rule
  if op == UPDATE then
    updateHold(s, id, cost, held, assumed, ends)
  elseif op == LEAVE then
    setPlace(s, process)
  elseif op == REFUND and maxDelay > 0 and delay(s, r) > maxDelay then
    return pack(ANSWER, REFUSED, 0, 0, 0, 0)
  elseif cost > 0 or op == RESET then
    r.algo.add(s, r, op == CHARGE and cost or op == REFUND and -cost or -EXACT, 0)
    setRefusal(s)
    if op == CHARGE then keep(s, own) else s.dirty = true end
  end
  return pack(ANSWER, ALLOWED, 0, 0, resetAfter(s, r, r.algo.room(s, r)), 0)
end

local chained, commit = false, true
while at < #ops do
  local after, op, s, cost, held, ahead, late, maxDelay, flag, own, id, holds = read(at)
  if not chained then commit = op < CHAINED or allFit(at) end
  chained, at, count = op >= CHAINED, after, count + 1
  if chained then op = op - CHAINED end
  if s.fault then
    replies[count] = pack(ANSWER, s.fault, 0, 0, 0, 0)
  elseif op <= PEEK then
    replies[count] = decide(s, commit and op == TAKE, cost, held, ahead, late, maxDelay, flag, own, id, holds)
  else
    replies[count] = change(s, op, cost, held, ahead, maxDelay, flag, own, id)
  end
end

for _, s in pairs(states) do
  if s.dirty then save(s) end
end
return table.concat(replies)
