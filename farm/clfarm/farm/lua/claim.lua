-- ARGV: queue, token, worker, lease in ms. Returns id, record, attempt and the time, or nothing.
local id = redis.call('ZPOPMIN', key('queue', ARGV[1]))[1]
if not id then return false end
local now = now_ms()
redis.call('HSET', key('job', id), 'token', ARGV[2], 'worker', ARGV[3], 'started', now)
redis.call('ZADD', key('leases'), now + ARGV[4], id)
return {id, field(id, 'record'), redis.call('HINCRBY', key('job', id), 'attempts', 1), now}
