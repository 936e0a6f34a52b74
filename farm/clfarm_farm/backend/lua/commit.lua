-- ARGV: id, token, record, status, whether to index it, the id of the indexed build that the
-- worker last saw, seconds to build.
local id = ARGV[1]
if not holds(id, ARGV[2]) then return 'fenced' end
if ARGV[5] == '1' then
  local fingerprint, program = field(id, 'fingerprint'), field(id, 'program')
  if indexed_id(fingerprint, program) ~= ARGV[6] then return 'outdated' end
  index(fingerprint, program, ARGV[3], field(id, 'name'), ARGV[7])
end
conclude(id, ARGV[3], ARGV[4])
return 'committed'
