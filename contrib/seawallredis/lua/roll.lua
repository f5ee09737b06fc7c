local roster = KEYS[1]

dropLapsed(roster)
enroll(roster)
expireKeys(report.lapse)
return cjson.encode(redis.call('ZCARD', roster))
