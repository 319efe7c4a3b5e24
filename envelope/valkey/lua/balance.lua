local stored = redis.call('HMGET', KEYS[1], 'terms', 'state')
--include layout
--include terms
--include state
--include clock

local wanted = math.huge
--include sweep

--include pack
if state ~= stored[2] then redis.call('HSET', KEYS[1], 'state', state) end
return state
