-- ARGV: the pins' token. A pass that is under way took its roots too early to see this work.
local held = key('hold', ARGV[1])
if redis.call('EXISTS', key('collector')) == 1 then
  for _, hash in ipairs(redis.call('SMEMBERS', held)) do
    redis.call('SADD', key('spared'), hash)
  end
end
redis.call('DEL', held)
redis.call('ZREM', key('holds'), ARGV[1])
