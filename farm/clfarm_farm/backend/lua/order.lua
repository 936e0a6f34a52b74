-- ARGV: fingerprint, program, for how many ms the asker has the right to send it (0 if it cannot),
-- and for how many ms a job that gave no binary is not repeated.
-- Returns 'send', 'building', 'ended' or 'none'.
local name = key('ordered', ARGV[1], ARGV[2])
local job = redis.call('GET', name)
if not job then
  if ARGV[3] == '0' then return 'none' end
  redis.call('SET', name, '', 'PX', ARGV[3])
  return 'send'
end
if job == '' or redis.call('EXISTS', key('job', job)) == 1 then return 'building' end
if redis.call('PTTL', name) > tonumber(ARGV[4]) then redis.call('PEXPIRE', name, ARGV[4]) end
return 'ended'
