-- ARGV: fingerprint, program, the id of the build that is expected there, its replacement or ''.
local indexed = redis.call('HGET', key('index', ARGV[1]), ARGV[2])
if (indexed and string.match(indexed, '"id":"(.-)"') or '') ~= ARGV[3] then return 0 end
if ARGV[4] == '' then
  redis.call('HDEL', key('index', ARGV[1]), ARGV[2])
else
  redis.call('HSET', key('index', ARGV[1]), ARGV[2], ARGV[4])
end
return 1
