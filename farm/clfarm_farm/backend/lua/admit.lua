-- ARGV: a token's hash, how many seconds' worth of its rate it may use at once, and the number of
-- requests. Returns its record, the time in ms, how many of them are allowed, and for how many ms
-- the others must wait; or nothing.
local record = redis.call('HGET', key('tokens'), ARGV[1])
if not record then return false end
local now, name, step = now_ms(), key('rate', ARGV[1]), 1000 / cjson.decode(record).rate
-- In how many ms its requests so far would all have been allowed, with no burst.
local ahead, burst = math.max((tonumber(redis.call('GET', name)) or now) - now, 0), 1000 * ARGV[2]
local allowed = math.max(math.min(math.floor((burst - ahead) / step), tonumber(ARGV[3])), 0)
ahead = ahead + allowed * step
if allowed > 0 then
  redis.call('SET', name, string.format('%.3f', now + ahead), 'PX', math.ceil(ahead))
end
return {record, now, allowed, math.max(math.ceil(ahead + step - burst), 1)}
