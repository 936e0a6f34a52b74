-- ARGV: queue, token, worker, lease in ms, the latest job format that the worker reads.
-- Returns id, record, attempt and the time; 'newer' if only later formats wait; or nothing.
local queue, worker = key('queue', ARGV[1]), ARGV[3]

local function holds_a_last_attempt()
  for _, id in ipairs(redis.call('ZRANGE', key('leases'), 0, -1)) do
    if field(id, 'worker') == worker and attempts(id) >= MOST_ATTEMPTS then return true end
  end
  return false
end

local place, wary, newer = 0, false, false
while true do
  local id = redis.call('ZRANGE', queue, place, place)[1]
  if not id then return newer and 'newer' end
  local record = field(id, 'record')
  if not record then
    redis.call('ZREM', queue, id)
  elseif tonumber(string.match(record, '"format": ?(%d+)') or 0) > tonumber(ARGV[5]) then
    place, newer = place + 1, true
  elseif attempts(id) + 1 >= MOST_ATTEMPTS and (wary or holds_a_last_attempt()) then
    -- A job that kills its worker takes its neighbours with it. Apart, only the guilty one is lost.
    place, wary = place + 1, true
  else
    local now = now_ms()
    redis.call('ZREM', queue, id)
    redis.call('HSET', key('job', id), 'token', ARGV[2], 'worker', worker, 'started', now)
    redis.call('ZADD', key('leases'), now + ARGV[4], id)
    return {id, record, redis.call('HINCRBY', key('job', id), 'attempts', 1), now}
  end
end
