-- ARGV: a token's hash, and how many seconds' worth of its rate it may use at once.
-- Returns its record, the time in ms, and for how many ms it must wait; or nothing.
local record = redis.call('HGET', key('tokens'), ARGV[1])
if not record then return false end
local now, name = now_ms(), key('rate', ARGV[1])
-- The time by which its requests so far would all have been allowed, with no burst.
local due = math.max(tonumber(redis.call('GET', name)) or now, now) + 1000 / cjson.decode(record).rate
local wait = math.ceil(due - now - 1000 * ARGV[2])
if wait <= 0 then
  redis.call('SET', name, string.format('%.3f', due), 'PX', math.ceil(due - now))
end
return {record, now, math.max(wait, 0)}
