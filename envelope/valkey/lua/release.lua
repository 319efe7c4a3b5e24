local taskField = ARGV[2]
local stored = redis.call('HMGET', KEYS[1], 'terms', 'state', taskField)
--include layout
--include terms
--include clock
local stopped, epoch = unpackRecord('<dd', stored[2])

local task, intake, notBefore, attempts, released, sendsAt = stored[3]
if task then intake, notBefore, attempts, released, sendsAt = unpackRecord(TASK, task) end
if released == 1 and now < intake + memory then return 'released' end
if stopped == 1 or epoch ~= unpackRecord('<d', ARGV[3]) then return 'stop' end
if not task or now - intake >= deadline then return 'time' end

redis.call('HSET', KEYS[1], taskField, pack(TASK, intake, notBefore, attempts, 1) .. task:sub(sendsAt))
return ''
