-- ARGV: submission, submitter, the least score of the jobs' class, how many scores a class has,
-- the newest format of jobs, whether each job must keep its id, the submission's next turn in each
-- queue that it has jobs in already (JSON), then per job: id, share, its queue's part, program,
-- fingerprint, name, record.
-- Returns each job's id, which is an earlier job's where the same work is already asked for, and
-- the next turns. A job's score is its turn plus the least score of its class.
local submission, submitter, least, span = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local formats, keep_ids, continued = tonumber(ARGV[5]), ARGV[6] == '1', cjson.decode(ARGV[7])
local KEEP_SECONDS = 30 * 86400

-- Earlier clients take their turns from this counter, so it stays past every turn given here.
local sequence = tonumber(redis.call('GET', key('sequence'))) or 0
local turns, starts = {}, {}

local function text(number)
  return string.format('%.1f', number)
end

-- The least turn among the queue's jobs of this class.
local function head_of(queue)
  local head
  for format = 1, formats do
    local part = format == 1 and key('queue', queue) or key('queue', queue, format)
    local score = redis.call('ZRANGEBYSCORE', part, text(least), '(' .. text(least + span),
      'WITHSCORES', 'LIMIT', 0, 1)[2]
    if score then head = math.min(head or math.huge, score - least) end
  end
  return head
end

-- By submitter, the turn at which its latest submission starts.
local function starts_key(queue)
  return key('starts', queue, ARGV[3])
end

-- Half a turn after the head, so as to alternate with the head's submission and not tie with it.
local function first_turn(queue)
  local head = head_of(queue)
  if continued[queue] then
    -- The head may have moved on during an upload, and turns that were missed are not made up.
    return math.max(tonumber(continued[queue]), head and head + 0.5 or 0)
  elseif not head then
    redis.call('DEL', starts_key(queue))
    return sequence + 1
  end
  redis.call('ZREMRANGEBYSCORE', starts_key(queue), '-inf', text(head - 0.5))
  local previous = redis.call('ZSCORE', starts_key(queue), submitter)
  starts[queue] = previous and previous + 1 or head + 0.5
  return starts[queue]
end

-- Only once a job is added or moved, or many requests for one job would each cost a turn.
local function note_start(queue)
  if not starts[queue] then return end
  redis.call('ZADD', starts_key(queue), text(starts[queue]), submitter)
  redis.call('EXPIRE', starts_key(queue), KEEP_SECONDS)
  starts[queue] = nil
end

local function add(id, share, part, program, fingerprint, name, record)
  local sharer = redis.call('HGET', key('shares'), share)
  if not keep_ids then
    id = sharer or id
  elseif redis.call('HEXISTS', key('unmarked'), id) == 1 or indexed_id(fingerprint, program) == id then
    return id
  elseif sharer and sharer ~= id then
    share = id
  end
  local queue = string.match(part, '^[^:]+')
  local turn = turns[queue] or first_turn(queue)
  local score = text(least + turn)
  turns[queue] = turn + 1
  if not field(id, 'record') then
    redis.call('HSET', key('shares'), share, id)
    redis.call('HSET', key('job', id), 'share', share, 'queue', part, 'program', program,
      'fingerprint', fingerprint, 'name', name, 'record', record, 'score', score, 'attempts', 0,
      'queued', now_ms())
    redis.call('ZADD', key('queue', part), score, id)
    note_start(queue)
  elseif tonumber(score) < tonumber(field(id, 'score')) then
    redis.call('HSET', key('job', id), 'score', score)
    redis.call('ZADD', key('queue', part), 'XX', score, id)
    note_start(queue)
  end
  if redis.call('HSETNX', key('job', id), 'for:' .. submission, 'by:' .. submitter) == 1 then
    redis.call('HINCRBY', key('job', id), 'wanted', 1)
  end
  if submitter ~= '' then redis.call('HSET', key('jobs-of', submitter), share, id) end
  return id
end

local ids = {}
for i = 8, #ARGV, 7 do
  ids[#ids + 1] = add(unpack(ARGV, i, i + 6))
end
for queue, turn in pairs(turns) do
  sequence = math.max(sequence, math.ceil(turn - 1))
  continued[queue] = text(turn)
end
redis.call('SET', key('sequence'), string.format('%.0f', sequence))
if submitter ~= '' then redis.call('EXPIRE', key('jobs-of', submitter), KEEP_SECONDS) end
return {ids, cjson.encode(continued)}
