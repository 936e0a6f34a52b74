-- ARGV: submission, the least score of the jobs' class, whether each job must keep its id, then
-- per job: id, share, its queue's part, program, fingerprint, name, record.
-- Returns each job's id, which is an earlier job's where the same work is already asked for.
local submission, least, keep_ids = ARGV[1], tonumber(ARGV[2]), ARGV[3] == '1'

local function add(id, share, queue, program, fingerprint, name, record)
  local sharer = redis.call('HGET', key('shares'), share)
  if not keep_ids then
    id = sharer or id
  elseif redis.call('HEXISTS', key('unmarked'), id) == 1 or indexed_id(fingerprint, program) == id then
    return id
  elseif sharer then
    share = id
  end
  local score = string.format('%.0f', least + redis.call('INCR', key('sequence')))
  if not field(id, 'record') then
    redis.call('HSET', key('shares'), share, id)
    redis.call('HSET', key('job', id), 'share', share, 'queue', queue, 'program', program,
      'fingerprint', fingerprint, 'name', name, 'record', record, 'score', score, 'attempts', 0)
    redis.call('ZADD', key('queue', queue), score, id)
  elseif tonumber(score) < tonumber(field(id, 'score')) then
    redis.call('HSET', key('job', id), 'score', score)
    redis.call('ZADD', key('queue', queue), 'XX', score, id)
  end
  if redis.call('HSETNX', key('job', id), 'for:' .. submission, 1) == 1 then
    redis.call('HINCRBY', key('job', id), 'wanted', 1)
  end
  return id
end

local ids = {}
for i = 4, #ARGV, 7 do
  ids[#ids + 1] = add(unpack(ARGV, i, i + 6))
end
return ids
