-- ARGV: the collector's token, and for how many ms more it keeps what it has locked.
-- With 0, which begins and ends a pass, what was spared is forgotten too.
if redis.call('GET', key('collector')) ~= ARGV[1] then return end
redis.call('PEXPIRE', key('seized'), ARGV[2])
if ARGV[2] == '0' then redis.call('DEL', key('spared')) end
