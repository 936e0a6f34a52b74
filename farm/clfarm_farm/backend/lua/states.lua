-- ARGV: job ids. Returns a letter for each: q if it is queued, r if it runs, and e if it is gone.
local letters = {}
for i, id in ipairs(ARGV) do
  local tries, worker = unpack(redis.call('HMGET', key('job', id), 'attempts', 'worker'))
  letters[i] = worker and 'r' or tries and 'q' or 'e'
end
return table.concat(letters)
