-- ARGV: the pins' token, how long it lasts in ms, then hashes.
-- Returns 0 if gc is deleting one of them just now, and the caller must ask again.
local now, held = now_ms(), key('hold', ARGV[1])
redis.call('ZREMRANGEBYSCORE', key('holds'), '-inf', now)
redis.call('ZADD', key('holds'), now + ARGV[2], ARGV[1])
redis.call('SADD', held, unpack(ARGV, 3))
redis.call('PEXPIRE', held, ARGV[2])
return #redis.call('SINTER', held, key('seized')) == 0 and 1 or 0
