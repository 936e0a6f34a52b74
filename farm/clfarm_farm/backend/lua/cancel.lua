-- ARGV: submission (empty for a build named by itself), then job ids.
-- Returns per job: 'cancelled', 'wanted' if another submission still needs it, or 'ended'.
local outcomes = {}
for i = 2, #ARGV do
  local id, outcome = ARGV[i], 'ended'
  if redis.call('EXISTS', key('job', id)) == 1 then
    local others = field(id, 'wanted') - 1
    if ARGV[1] ~= '' then
      others = redis.call('HINCRBY', key('job', id), 'wanted',
        0 - redis.call('HDEL', key('job', id), 'for:' .. ARGV[1]))
    end
    outcome = others > 0 and 'wanted' or 'cancelled'
    if others <= 0 then abandon(id, 'cancelled', 'cancelled on request') end
  end
  outcomes[#outcomes + 1] = outcome
end
return outcomes
