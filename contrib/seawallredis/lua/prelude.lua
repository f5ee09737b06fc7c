-- Every script starts with this. Its one argument is an instance's report, and
-- its result the answer, both in JSON.
local report = cjson.decode(ARGV[1])
local time = redis.call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)

local function get(key, field)
  local text = redis.call('HGET', key, field)
  return text and cjson.decode(text)
end

local function put(key, field, value)
  redis.call('HSET', key, field, cjson.encode(value))
end

-- A roster is a sorted set of instances, scored by when each lapses. This drops
-- the lapsed and returns them, a few at a time so that no script runs long.
local function dropLapsed(roster)
  local lapsed = redis.call('ZRANGEBYSCORE', roster, '-inf', now, 'LIMIT', 0, 100)
  if #lapsed > 0 then
    redis.call('ZREM', roster, unpack(lapsed))
  end
  return lapsed
end

local function enroll(roster)
  if report.leaving then
    redis.call('ZREM', roster, report.id)
  else
    redis.call('ZADD', roster, now + report.lapse, report.id)
  end
end

local function expireKeys(after)
  for _, key in ipairs(KEYS) do
    redis.call('PEXPIRE', key, after)
  end
end

