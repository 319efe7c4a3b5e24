local state = pack(STATE, stopped, epoch, reserved, unknown, spent, awaited, last, kept, slid, watched, due)
