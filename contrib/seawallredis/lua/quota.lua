-- The fleet's token bucket. Rates are fractions of the quota, and amounts are
-- seconds of it. Between reports the bucket is charged what each holder is
-- expected to spend; a report settles the difference.
local key, holders = KEYS[1], KEYS[2]
local horizon = report.horizon
local brim = report.burst + 0.05 * horizon

local fleet = get(key, 'fleet')
  or {version = now, at = now, tokens = report.version == 0 and brim or 0, want = 0, lease = 0, spending = 0}

local function secondsSince(at)
  return math.max(now - at, 0) / 1000
end

local function clamp(x, least, most)
  return math.min(math.max(x, least), most)
end

local function count(holder, sign)
  for _, sum in ipairs({'want', 'lease', 'spending'}) do
    fleet[sum] = math.max(fleet[sum] + sign * holder[sum], 0)
  end
end

fleet.tokens, fleet.at = fleet.tokens + secondsSince(fleet.at) * (1 - fleet.spending), now
for _, id in ipairs(dropLapsed(holders)) do
  local holder = get(key, id)
  if holder then
    count(holder, -1)
    redis.call('HDEL', key, id)
  end
end

local own = {want = report.want, spent = report.spent, at = now}
local old = get(key, report.id)
if old then
  count(old, -1)
  own.spent = math.max(own.spent, old.spent)
  fleet.tokens = fleet.tokens + secondsSince(old.at) * old.spending - (own.spent - old.spent)
end
fleet.tokens = clamp(fleet.tokens, -5 * horizon, brim)
enroll(holders)

-- When there is too little, shares follow demand. Of what is left over, half
-- follows demand and half is spread evenly, for whoever gets busy next.
local size = math.max(redis.call('ZCARD', holders), 1)
local supply = clamp(1 + fleet.tokens / horizon, 0.1, 1.25)
local wanted = fleet.want + own.want
local byDemand = wanted > 1e-9 and own.want / wanted or 1 / size
local spare = math.max(1 - wanted / supply, 0)
local share = byDemand * (1 - spare / 2) + spare / 2 / size

-- An even share is to be had at once, and more only once the others let go of it.
own.lease = math.min(share * supply, math.max(supply - fleet.lease, supply / size), 1)

-- After Redis has lost the bucket, the first to return would seem to be alone.
-- Each keeps its share until all have had time to come back.
local version = fleet.version
if report.version ~= 0 and report.version ~= version and now - version < report.lapse * 2 / 3 then
  version, share, own.lease = report.version, report.share, report.share
end

own.spending = math.min(own.lease, report.demand)
if report.leaving then
  redis.call('HDEL', key, report.id)
else
  count(own, 1)
  put(key, report.id, own)
end
put(key, 'fleet', fleet)
-- A bucket that is gone counts as full, so it stays until it would be.
expireKeys(math.ceil(clamp(1000 * (brim - fleet.tokens), report.lapse, 24 * 3600 * 1000)))
return cjson.encode({version = version, lease = own.lease, share = share, holders = size, tokens = fleet.tokens})
