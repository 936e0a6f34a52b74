-- ARGV: the collector's token, how long its lock lasts in ms, then hashes.
-- Gives up what it locked before. Returns the hashes that are not pinned, or nothing if its lock is lost.
if redis.call('GET', key('collector')) ~= ARGV[1] then return false end
redis.call('PEXPIRE', key('collector'), ARGV[2])
redis.call('DEL', key('seized'))
local sets = {key('spared')}
for _, token in ipairs(redis.call('ZRANGE', key('holds'), 0, -1)) do
  sets[#sets + 1] = key('hold', token)
end

local function is_pinned(hash)
  for _, set in ipairs(sets) do
    if redis.call('SISMEMBER', set, hash) == 1 then return true end
  end
  return false
end

local locked = {}
for i = 3, #ARGV do
  if not is_pinned(ARGV[i]) then
    redis.call('SADD', key('seized'), ARGV[i])
    locked[#locked + 1] = ARGV[i]
  end
end
redis.call('PEXPIRE', key('seized'), ARGV[2])
return locked
