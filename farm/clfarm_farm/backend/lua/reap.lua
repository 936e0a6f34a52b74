-- ARGV: lease in ms. Requeues the jobs whose leases ran out, and returns how many.
local now, lease = now_ms(), tonumber(ARGV[1])
local last, calm = unpack(redis.call('HMGET', key('reaping'), 'last', 'calm'))
-- A gap means that Redis was away. Nobody could renew meanwhile, so everyone gets a lease's time.
if not last or now - last > lease / 2 then
  calm = now + lease
  redis.call('HSET', key('reaping'), 'calm', calm)
end
redis.call('HSET', key('reaping'), 'last', now)
if now < tonumber(calm) then return 0 end
local expired = redis.call('ZRANGEBYSCORE', key('leases'), '-inf', now, 'LIMIT', 0, 1000)
for _, id in ipairs(expired) do
  if field(id, 'record') then
    requeue(id, 'its worker, ' .. field(id, 'worker') .. ', stopped answering')
  else
    redis.call('ZREM', key('leases'), id)
  end
end
return #expired
