-- Catches up with the clock, which only a refusal, a balance and the server's
-- memory depend on. The includer sets `wanted`, the units to make room for.

-- walk visits holds from id on until visit returns false, and returns where it stopped.
local function walk(id, visit)
  local batch = 2
  while id <= last do
    local fields = {}
    for i = 1, math.min(batch, last - id + 1) do fields[i] = pack(HOLD_FIELD, 'h', id + i - 1) end
    for i, hold in ipairs(redis.call('HMGET', KEYS[1], unpack(fields))) do
      if not visit(id, fields[i], hold, unpackRecord(HOLD, hold)) then return id end
      id = id + 1
    end
    batch = math.min(batch * 8, 128)
  end
  return id
end

local function uncount(status, held)
  if status == UNKNOWN then unknown = unknown - held elseif status == SPENT then spent = spent - held end
end

-- A wait that nobody ended is a dead worker's. Its slot is free, and its units are not.
if due <= now then
  local from, first = watched, nil
  due = math.huge
  walk(from, function(id, field, hold, status, held, _, waitEnds)
    if status == AWAITED and waitEnds <= now then
      awaited, reserved = awaited - 1, reserved - held
      if id >= slid then unknown = unknown + held end
      redis.call('HSET', KEYS[1], field, string.char(UNKNOWN) .. hold:sub(2))
    elseif status == AWAITED then
      first, due = first or id, math.min(due, waitEnds)
    end
    return true
  end)
  watched = first or last + 1
end

if wanted > maxUnits - (reserved + unknown + spent) and window < math.huge then
  slid = walk(slid, function(_, _, _, status, held, sent)
    if sent + window > now or wanted <= maxUnits - (reserved + unknown + spent) then return false end
    uncount(status, held)
    return true
  end)
end

-- Deleting a bounded number keeps each script short, and still outruns new holds.
local lifetime = window < math.huge and math.max(window, memory) or memory
local dropped, taskFields, keepers = {}, {}, {}
kept = walk(kept, function(id, field, hold, status, held, sent, waitEnds, taskAt)
  if status == AWAITED or sent + lifetime > now or #dropped == 512 then return false end
  if id >= slid and window < math.huge then
    uncount(status, held)
    slid = id + 1
  end
  dropped[#dropped + 1], taskFields[#dropped + 1] = field, hold:sub(taskAt)
  if status == KEEPER and waitEnds > now then
    keepers[#keepers + 1] = pack(HOLD, KEEPER, 0, now, waitEnds) .. hold:sub(taskAt)
  end
  return true
end)
-- A keeper that still waits goes to the back, so that it holds up no other deletion.
for _, keeper in ipairs(keepers) do
  last = last + 1
  redis.call('HSET', KEYS[1], pack(HOLD_FIELD, 'h', last), keeper)
end
if #dropped > 0 then
  watched = math.max(watched, kept)
  -- An ID that was forgotten may since have been taken in as a new task.
  for i, record in ipairs(redis.call('HMGET', KEYS[1], unpack(taskFields))) do
    if record and unpackRecord(TASK, record) + memory <= now then dropped[#dropped + 1] = taskFields[i] end
  end
  redis.call('HDEL', KEYS[1], unpack(dropped))
end
