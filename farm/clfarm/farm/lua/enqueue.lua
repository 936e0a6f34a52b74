-- ARGV: submission, priority class, then per job: id, share, queue, program, fingerprint, name, record.
-- Returns each job's id, which is an earlier job's where the same work is already asked for.
local submission, class = ARGV[1], tonumber(ARGV[2])
local ids = {}
for i = 3, #ARGV, 7 do
  local share, queue = ARGV[i + 1], ARGV[i + 2]
  local score = string.format('%.0f', class * 2 ^ 48 + redis.call('INCR', key('sequence')))
  local id = redis.call('HGET', key('shares'), share)
  if not id then
    id = ARGV[i]
    redis.call('HSET', key('shares'), share, id)
    redis.call('HSET', key('job', id), 'share', share, 'queue', queue, 'program', ARGV[i + 3],
      'fingerprint', ARGV[i + 4], 'name', ARGV[i + 5], 'record', ARGV[i + 6],
      'score', score, 'attempts', 0)
    redis.call('ZADD', key('queue', queue), score, id)
    redis.call('SADD', key('queues'), queue)
  elseif tonumber(score) < tonumber(field(id, 'score')) then
    redis.call('HSET', key('job', id), 'score', score)
    redis.call('ZADD', key('queue', queue), 'XX', score, id)
  end
  if redis.call('HSETNX', key('job', id), 'for:' .. submission, 1) == 1 then
    redis.call('HINCRBY', key('job', id), 'wanted', 1)
  end
  ids[#ids + 1] = id
end
return ids
