-- ARGV: submitter, its most jobs, submission, how long the reservation lasts in ms, then the
-- distinct shares of the submission's jobs.
-- Returns nothing if they fit; else how many jobs the submitter has, and how many would be new.
local submitter, most, submission, lasts = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local jobs, reserved, now = key('jobs-of', submitter), key('reserved', submitter), now_ms()
local pause = key('refused', submitter)
local MANY_JOBS, LONGEST_PAUSE_MS = 200, 1000

local function excess()
  local has, new, seen = redis.call('HLEN', jobs), 0, {}
  if has + redis.call('ZCARD', reserved) + #ARGV - 4 <= most then return end
  local function is_uncounted(share)
    local first = not seen[share]
    seen[share] = true
    return first and redis.call('HEXISTS', jobs, share) == 0
  end
  for _, member in ipairs(redis.call('ZRANGE', reserved, 0, -1)) do
    if is_uncounted(string.match(member, '^[^:]+')) then has = has + 1 end
  end
  for i = 5, #ARGV do
    if is_uncounted(ARGV[i]) then new = new + 1 end
  end
  if new > 0 and has + new > most then return {has, new} end
end

-- Workers know nothing of submitters, so ended jobs are dropped here, once they are in the way.
local function drop_ended()
  local found = redis.call('HGETALL', jobs)
  for i = 1, #found, 2 do
    if not is_wanted_by(submitter, found[i + 1]) then redis.call('HDEL', jobs, found[i]) end
  end
end

redis.call('ZREMRANGEBYSCORE', reserved, '-inf', now)
local over = excess()
if over and redis.call('EXISTS', pause) == 0 then
  drop_ended()
  over = excess()
  -- That blocks Redis for 15 ms per 1,000 jobs, so a run of refusals must not repeat it each time.
  if over and over[1] > MANY_JOBS then
    redis.call('SET', pause, 1, 'PX', math.min(math.ceil(over[1] / 4), LONGEST_PAUSE_MS))
  end
end
if over then return over end

for i = 5, #ARGV do
  redis.call('ZADD', reserved, now + lasts, ARGV[i] .. ':' .. submission)
end
redis.call('PEXPIRE', reserved, lasts)
