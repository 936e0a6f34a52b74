-- ARGV: hits, misses, seconds saved, then the fingerprint and program of each build on offer.
if ARGV[1] ~= '0' then
  redis.call('HINCRBY', key('counts'), 'fetch_hits', ARGV[1])
  redis.call('HINCRBYFLOAT', key('counts'), 'fetch_seconds_saved', ARGV[3])
end
if ARGV[2] ~= '0' then redis.call('HINCRBY', key('counts'), 'fetch_misses', ARGV[2]) end
local now = now_ms() / 1000
for i = 4, #ARGV, 2 do
  redis.call('ZADD', key('fetched'), now, ARGV[i] .. ':' .. ARGV[i + 1])
  redis.call('DEL', key('ordered', ARGV[i], ARGV[i + 1]))
end
