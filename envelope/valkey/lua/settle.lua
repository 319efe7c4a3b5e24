-- Settling twice, or out of order, comes to the same as settling once.
local taskField, holdField = ARGV[2], ARGV[3]
local stored = redis.call('HMGET', KEYS[1], 'terms', 'state', holdField)
--include layout
--include state
local units, isUnknown, delay = unpackRecord('<ddd', ARGV[4])

local hold = stored[3]
if not hold then return '' end
local status, held, sent, waitEnds, taskAt = unpackRecord(HOLD, hold)
-- A server that has lost writes gives a hold's number out again.
if hold:sub(taskAt) ~= taskField or status == SPENT or status == KEEPER then return '' end

local _, id = unpackRecord(HOLD_FIELD, holdField)
if status == AWAITED then
  awaited, reserved = awaited - 1, reserved - held
elseif id >= slid then
  unknown = unknown - held
end
if id >= slid then
  if isUnknown == 1 then unknown = unknown + units else spent = spent + units end
end

--include pack
redis.call('HSET', KEYS[1], 'state', state, holdField, pack(HOLD, isUnknown == 1 and UNKNOWN or SPENT, units, sent, waitEnds) .. taskField)

local task = delay > 0 and redis.call('HGET', KEYS[1], taskField)
if task then
  --include clock
  local intake, notBefore, attempts, released, sendsAt = unpackRecord(TASK, task)
  redis.call('HSET', KEYS[1], taskField, pack(TASK, intake, math.max(notBefore, now + delay), attempts, released) .. task:sub(sendsAt))
end
return ''
