-- ARGV: id, token, lease in ms. Returns whether the job is still this token's.
if not holds(ARGV[1], ARGV[2]) then return 0 end
redis.call('ZADD', key('leases'), now_ms() + ARGV[3], ARGV[1])
return 1
