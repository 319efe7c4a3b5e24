-- Stops or resumes.
local stored = redis.call('HMGET', KEYS[1], 'terms', 'state')
--include layout
--include state
--include clock

-- A worker that puts a lost Stop back must not undo an operator's resumption.
if ARGV[3] and stopped ~= -1 then return stored[2] end

stopped = tonumber(ARGV[2])
-- Taken from the clock, an epoch outranks those that a failover has lost.
if stopped == 1 then epoch = math.max(epoch + 1, now) end

--include pack
redis.call('HSET', KEYS[1], 'state', state)
-- Workers also poll, so a user without access to the channel can still stop them.
redis.pcall('PUBLISH', KEYS[1], '')
return state
