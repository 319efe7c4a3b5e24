-- A limit that is absent is infinite.
local _, maxUnits, window, maxAwaited, maxSends, calls, sendWindow, deadline, memory = unpackRecord('<ddddddddd', stored[1])
