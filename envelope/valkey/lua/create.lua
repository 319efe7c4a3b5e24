if redis.call('EXISTS', KEYS[1]) == 1 then return redis.error_reply('EXISTS') end

-- Holds and epochs are numbered from the clock, so that no grant from an earlier
-- allocation of this name can be settled or released against this one.
--include clock
local pack, STATE = struct.pack, '<ddddddddddd'
local stopped, epoch, reserved, unknown, spent, awaited = tonumber(ARGV[2]), now, 0, 0, 0, 0
local last, kept, slid, watched, due = now, now + 1, now + 1, now + 1, math.huge

--include pack
redis.call('HSET', KEYS[1], 'terms', ARGV[1], 'state', state)
redis.pcall('PUBLISH', KEYS[1], '')
return ''
