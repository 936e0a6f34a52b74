-- ARGV, per build: fingerprint, program, the id of the build that is expected there, then its
-- replacement's record (empty to drop the entry), name and seconds to build.
-- Returns how many entries were as expected, and so were changed.
local changed = 0
for i = 1, #ARGV, 6 do
  local fingerprint, program, expected, record, name, seconds = unpack(ARGV, i, i + 5)
  if indexed_id(fingerprint, program) == expected then
    changed = changed + 1
    if record ~= '' then
      index(fingerprint, program, record, name, seconds)
    else
      redis.call('HDEL', key('index', fingerprint), program)
      forget_seconds(fingerprint, 0)
    end
  end
end
return changed
