-- ARGV: fingerprint, its record, how many devices are remembered, for how many ms, and its lookups.
local times, records, counts = key('unserved'), key('unserved', 'records'), key('unserved', 'counts')
redis.call('ZADD', times, now_ms(), ARGV[1])
redis.call('HSET', records, ARGV[1], ARGV[2])
redis.call('HINCRBY', counts, ARGV[1], ARGV[5])
for _, oldest in ipairs(redis.call('ZRANGE', times, 0, -1 - ARGV[3])) do
  redis.call('ZREM', times, oldest)
  redis.call('HDEL', records, oldest)
  redis.call('HDEL', counts, oldest)
end
for _, name in ipairs({times, records, counts}) do redis.call('PEXPIRE', name, ARGV[4]) end
