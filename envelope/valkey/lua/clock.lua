local clock = redis.call('TIME')
local now = clock[1] * 1e6 + clock[2]
