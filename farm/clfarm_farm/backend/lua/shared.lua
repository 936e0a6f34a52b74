-- Put before every other script. Keys are made from ids here, so one Redis serves a farm, not a cluster.
local MOST_ATTEMPTS = 3

local function key(...)
  return 'clfarm:' .. table.concat({...}, ':')
end

-- Only this clock counts, so machines need not agree on the time.
local function now_ms()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

local function field(id, name)
  return redis.call('HGET', key('job', id), name)
end

local function attempts(id)
  return tonumber(field(id, 'attempts')) or 0
end

-- A job has a field for each submission that wants it, whose value names the submitter.
local function is_wanted_by(submitter, id)
  local fields, value = redis.call('HGETALL', key('job', id)), 'by:' .. submitter
  for i = 1, #fields, 2 do
    if fields[i + 1] == value and string.sub(fields[i], 1, 4) == 'for:' then return true end
  end
  return false
end

local function indexed_id(fingerprint, program)
  local record = redis.call('HGET', key('index', fingerprint), program)
  return record and string.match(record, '"id":"(.-)"') or ''
end

-- Names come and go, so no more compile times are kept than the index has builds.
local function forget_seconds(fingerprint, room)
  local seconds = key('seconds', fingerprint)
  if redis.call('HLEN', seconds) + room > redis.call('HLEN', key('index', fingerprint)) then
    redis.call('HDEL', seconds, redis.call('HRANDFIELD', seconds))
  end
end

local function index(fingerprint, program, record, name, seconds)
  redis.call('HSET', key('index', fingerprint), program, record)
  forget_seconds(fingerprint, 1 - redis.call('HEXISTS', key('seconds', fingerprint), name))
  redis.call('HSET', key('seconds', fingerprint), name, seconds)
end

-- The fence: only the latest claim's token may act on a job.
local function holds(id, token)
  return field(id, 'token') == token
end

-- The one way that a job ends, so it has exactly one result.
local function conclude(id, record, status)
  local queue, share = unpack(redis.call('HMGET', key('job', id), 'queue', 'share'))
  redis.call('ZREM', key('queue', queue), id)
  redis.call('ZREM', key('leases'), id)
  redis.call('HDEL', key('shares'), share)
  redis.call('DEL', key('job', id))
  redis.call('HSET', key('unmarked'), id, record)
  redis.call('HINCRBY', key('counts'), status, 1)
  redis.call('PUBLISH', key('ended'), id)
end

local function abandon(id, status, message)
  local record = cjson.encode({
    format = 1, id = id, status = status, message = message, ended = now_ms() / 1000,
    program_id = field(id, 'program'), fingerprint = field(id, 'fingerprint'),
    name = field(id, 'name'), attempt = attempts(id),
  })
  conclude(id, record, status)
end

-- Back to its old place in the queue, unless it has had all its attempts.
local function requeue(id, reason)
  if attempts(id) >= MOST_ATTEMPTS then
    return abandon(id, 'lost', 'given up after ' .. MOST_ATTEMPTS .. ' attempts: ' .. reason)
  end
  redis.call('ZREM', key('leases'), id)
  redis.call('HDEL', key('job', id), 'token', 'worker', 'started')
  redis.call('ZADD', key('queue', field(id, 'queue')), field(id, 'score'), id)
end
