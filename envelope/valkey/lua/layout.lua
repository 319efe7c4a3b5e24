-- Every script but create begins with this, after it has read `stored`.
--
-- One hash holds everything, so the server can lose all of it but never a part:
--   terms       the limits
--   state       the numbers below
--   "t:" .. ID  a task: intake, end of its Retry-After, attempts, released, sends by call
--   "h" .. id   a hold: status, units, time sent, end of its wait, its task's field
-- A task is deleted with one of its holds. An offline task outlives those of its
-- attempts, so it also has a KEEPER: a hold of nothing, which waits until it is forgotten.
-- Numbers are packed as doubles, since Lua's own text for one keeps 14 digits.
-- Times are microseconds on the server's clock.
if not stored[1] or not stored[2] then return redis.error_reply('NOALLOCATION') end
if stored[1] ~= ARGV[1] then return redis.error_reply('OTHERTERMS') end

local STATE, TASK, HOLD, HOLD_FIELD = '<ddddddddddd', '<dddB', '<Bddd', '<c1d'
local AWAITED, UNKNOWN, SPENT, KEEPER = 1, 2, 3, 4
local pack, unpackRecord = struct.pack, struct.unpack
