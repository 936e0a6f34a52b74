-- ARGV: fingerprint, program, the id of the build that is expected there, and then, unless it is
-- to be dropped, its replacement's record, name and seconds to build.
local fingerprint, program = ARGV[1], ARGV[2]
if indexed_id(fingerprint, program) ~= ARGV[3] then return 0 end
if ARGV[4] then
  index(fingerprint, program, ARGV[4], ARGV[5], ARGV[6])
else
  redis.call('HDEL', key('index', fingerprint), program)
  forget_seconds(fingerprint, 0)
end
return 1
