-- ARGV: id, token, the fault. Without a fault, as when a worker stops, the attempt does not count.
if not holds(ARGV[1], ARGV[2]) then return 0 end
if ARGV[3] == '' then redis.call('HINCRBY', key('job', ARGV[1]), 'attempts', -1) end
requeue(ARGV[1], ARGV[3])
return 1
