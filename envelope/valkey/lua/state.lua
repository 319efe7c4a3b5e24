-- stopped is 1 after a Stop, 0 after a resumption, and -1 before either.
-- Holds are numbered in the order sent, up to last. Those before kept are
-- deleted, those before slid have left the window, and none before watched is
-- awaited. No wait ends before due.
local stopped, epoch, reserved, unknown, spent, awaited, last, kept, slid, watched, due = unpackRecord(STATE, stored[2])
