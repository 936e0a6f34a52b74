-- ARGV: 'begin', 'renew' or 'end', the collector's token, how long its turn lasts in ms.
-- Returns whether the turn is this token's.
local holder = redis.call('GET', key('collector'))
if holder ~= ARGV[2] and (holder or ARGV[1] ~= 'begin') then return 0 end
if ARGV[1] ~= 'renew' then redis.call('DEL', key('collector'), key('seized'), key('spared')) end
if ARGV[1] ~= 'end' then
  redis.call('SET', key('collector'), ARGV[2], 'PX', ARGV[3])
  redis.call('PEXPIRE', key('seized'), ARGV[3])
end
return 1
