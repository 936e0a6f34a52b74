-- ARGV: token, worker, lease in ms, the queue's part for the first format that the worker cannot
-- read, then its parts for those that it can.
-- Returns id, record, attempt, the time, when the job was queued and a submission that wants it;
-- 'newer' if only later formats wait; or nothing.
local token, worker, lease = ARGV[1], ARGV[2], ARGV[3]
local passed = {}

-- Of the jobs that have not been passed over, the one with the least score in any part.
local function first_job()
  local best, part, least
  for i = 5, #ARGV do
    local name = key('queue', ARGV[i])
    local place = passed[name] or 0
    local id, score = unpack(redis.call('ZRANGE', name, place, place, 'WITHSCORES'))
    if id and (not best or tonumber(score) < least) then
      best, part, least = id, name, tonumber(score)
    end
  end
  return best, part
end

local function holds_a_last_attempt()
  for _, id in ipairs(redis.call('ZRANGE', key('leases'), 0, -1)) do
    if field(id, 'worker') == worker and attempts(id) >= MOST_ATTEMPTS then return true end
  end
  return false
end

local function submission_of(id)
  for _, name in ipairs(redis.call('HKEYS', key('job', id))) do
    if string.sub(name, 1, 4) == 'for:' then return string.sub(name, 5) end
  end
  return ''
end

local wary = false
while true do
  local id, queue = first_job()
  if not id then return redis.call('EXISTS', key('queue', ARGV[4])) == 1 and 'newer' end
  local record = field(id, 'record')
  if not record then
    redis.call('ZREM', queue, id)
  elseif attempts(id) + 1 >= MOST_ATTEMPTS and (wary or holds_a_last_attempt()) then
    -- A job that kills its worker takes its neighbours with it. Apart, only the guilty one is lost.
    passed[queue], wary = (passed[queue] or 0) + 1, true
  else
    local now = now_ms()
    redis.call('ZREM', queue, id)
    redis.call('HSET', key('job', id), 'token', token, 'worker', worker, 'started', now)
    redis.call('ZADD', key('leases'), now + lease, id)
    local attempt = redis.call('HINCRBY', key('job', id), 'attempts', 1)
    return {id, record, attempt, now, tonumber(field(id, 'queued')) or 0, submission_of(id)}
  end
end
