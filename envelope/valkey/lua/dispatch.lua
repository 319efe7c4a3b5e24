local taskField = ARGV[2]
local stored = redis.call('HMGET', KEYS[1], 'terms', 'state', taskField)
--include layout
--include terms
--include state
--include clock
local call, age, wait, units = unpackRecord('<dddd', ARGV[3])

local task, intake, notBefore, attempts, released, sendsAt = stored[3]
if task then intake, notBefore, attempts, released, sendsAt = unpackRecord(TASK, task) end
local isNew = not task or intake + memory <= now
local sendsByCall
if isNew then
  intake, notBefore, attempts, released, sendsByCall = now - age, 0, 0, 0, string.rep('\0\0\0\0', calls)
else
  sendsByCall = task:sub(sendsAt)
end
local sends = unpackRecord('<I4', sendsByCall, 4 * call + 1)

local refusal
if released == 1 then refusal = 'released'
elseif stopped == 1 then refusal = 'stop'
elseif sends >= maxSends then refusal = 'attempts'
elseif now - intake >= sendWindow or now < notBefore then refusal = 'time'
end

-- A keeper takes a number of its own, which must not skip a sweep.
local needsKeeper = isNew and age < 0
local sweepDue = last % 128 == 0 or needsKeeper and last % 128 == 127
if sweepDue or not refusal and (awaited >= maxAwaited or units > maxUnits - (reserved + unknown + spent)) then
  local wanted = units
  --include sweep
  if not refusal and awaited >= maxAwaited then refusal = 'slots' end
  if not refusal and units > maxUnits - (reserved + unknown + spent) then refusal = 'allocation' end
end

if needsKeeper then
  last = last + 1
  redis.call('HSET', KEYS[1], pack(HOLD_FIELD, 'h', last), pack(HOLD, KEEPER, 0, now, intake + memory) .. taskField)
end

-- A new task is remembered even if it is refused, through a hold of nothing.
local hold
if not refusal then
  if awaited == 0 then watched, due = last + 1, math.huge end
  if now + wait < due then due = now + wait end
  attempts, sends, awaited, reserved = attempts + 1, sends + 1, awaited + 1, reserved + units
  sendsByCall = calls == 1 and pack('<I4', sends) or sendsByCall:sub(1, 4 * call) .. pack('<I4', sends) .. sendsByCall:sub(4 * call + 5)
  hold = pack(HOLD, AWAITED, units, now, now + wait)
elseif isNew then
  hold = pack(HOLD, SPENT, 0, now, now)
end
if hold then last = last + 1 end

--include pack
if hold then
  redis.call('HSET', KEYS[1], 'state', state, pack(HOLD_FIELD, 'h', last), hold .. taskField,
    taskField, pack(TASK, intake, notBefore, attempts, released) .. sendsByCall)
elseif state ~= stored[2] then
  redis.call('HSET', KEYS[1], 'state', state)
end
return refusal or pack('<dddd', last, attempts, sends, epoch)
