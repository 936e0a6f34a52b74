-- ARGV: submitter, its most jobs, submission, how long the reservation lasts in ms, then the
-- distinct shares of the submission's jobs.
-- Returns nothing if they fit; else how many jobs the submitter has, and how many would be new.
local submitter, most, submission, lasts = ARGV[1], tonumber(ARGV[2]), ARGV[3], ARGV[4]
local jobs, reserved, now = key('jobs-of', submitter), key('reserved', submitter), now_ms()
redis.call('ZREMRANGEBYSCORE', reserved, '-inf', now)

-- Workers know nothing of submitters, so ended jobs are dropped here, once they are in the way.
if redis.call('HLEN', jobs) + redis.call('ZCARD', reserved) + #ARGV - 4 > most then
  local held, has, new = {}, 0, 0
  local found = redis.call('HGETALL', jobs)
  for i = 1, #found, 2 do
    if is_wanted_by(submitter, found[i + 1]) then
      held[found[i]] = true
    else
      redis.call('HDEL', jobs, found[i])
    end
  end
  for _, member in ipairs(redis.call('ZRANGE', reserved, 0, -1)) do
    held[string.match(member, '^[^:]+')] = true
  end
  for _ in pairs(held) do has = has + 1 end
  for i = 5, #ARGV do
    if not held[ARGV[i]] then new = new + 1 end
  end
  if new > 0 and has + new > most then return {has, new} end
end

for i = 5, #ARGV do
  redis.call('ZADD', reserved, now + lasts, ARGV[i] .. ':' .. submission)
end
redis.call('PEXPIRE', reserved, lasts)
