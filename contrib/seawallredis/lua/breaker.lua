-- While the breaker is closed, votes holds each caller's evidence. While it is
-- open, votes holds the last round in which each instance was told to probe.
local key, callers, votes = KEYS[1], KEYS[2], KEYS[3]
local fleet = get(key, 'fleet')

local function enter(state)
  local version = math.max(now, fleet and fleet.version + 1 or 0)
  fleet = {state = state, version = version, since = now, voters = 0, evidence = 0}
  redis.call('DEL', votes)
  put(key, 'version', version)
end

local function vote(id, evidence)
  local old = get(votes, id)
  if old then
    fleet.voters, fleet.evidence = fleet.voters - 1, fleet.evidence - old
    redis.call('HDEL', votes, id)
  end
  if evidence > 0 then
    fleet.voters, fleet.evidence = fleet.voters + 1, fleet.evidence + evidence
    put(votes, id, evidence)
  end
end

-- One instance's evidence is at most 1, so it takes two at the very least. The
-- callers who are well must have had time to be counted.
local function isOutage()
  local count = redis.call('ZCARD', callers)
  return fleet.voters >= 0.75 * count
    and fleet.evidence + 1e-6 >= math.max(2, report.alarming * count)
    and now - fleet.since >= 2 * report.interval
end

-- Whoever probed last lets the others go first: the fault may be its own.
local function takeTurn(last)
  local due = fleet.due
  if last > 0 and last == fleet.round then
    due = due + report.interval
  end
  if now >= due then
    fleet.round, fleet.places = fleet.round + 1, report.probers
    fleet.due = now + math.min(report.firstWait * 2 ^ math.min(fleet.round, 40), report.mostWait)
  end
  if fleet.places == 0 or last == fleet.round then
    return last
  end
  fleet.places = fleet.places - 1
  put(votes, report.id, fleet.round)
  return fleet.round
end

if not fleet then
  enter('closed')
end
for _, id in ipairs(dropLapsed(callers)) do
  if fleet.state == 'open' then
    redis.call('HDEL', votes, id)
  else
    vote(id, 0)
  end
end
if report.calling then
  if redis.call('EXISTS', callers) == 0 then
    fleet.since = now
  end
  enroll(callers)
end

-- A report on an earlier version is about a state that has passed.
local current, turn = report.version == fleet.version, 0
if current and fleet.state ~= 'open' then
  vote(report.id, report.calling and report.evidence or 0)
  if report.evidence > 0 and isOutage() then
    enter('open')
    fleet.round, fleet.places, fleet.due = 0, 0, now + report.firstWait
  end
elseif current and report.recovered then
  enter('recovered')
elseif current then
  -- A failover may set the clock back, and a reload may shorten the wait.
  fleet.due = math.min(fleet.due, now + report.mostWait)
  turn = get(votes, report.id) or 0
  if report.calling and report.mayProbe then
    turn = takeTurn(turn)
  end
end

put(key, 'fleet', fleet)
expireKeys(10 * report.lapse)
return cjson.encode({version = fleet.version, state = fleet.state, wait = (fleet.due or now) - now, turn = turn})
