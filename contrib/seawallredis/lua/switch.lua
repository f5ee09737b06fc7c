local key = KEYS[1]

local setting = get(key, 'setting') or {version = 0}
if report.version > setting.version then
  setting = report
  put(key, 'setting', setting)
  put(key, 'version', setting.version)
end
setting.now = now
return cjson.encode(setting)
