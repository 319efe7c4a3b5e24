package inert

import "time"

// maxCached bounds the cache's memory. When it is full, it starts again empty.
const maxCached = 50_000

// prefix is the input up to one cache point.
type prefix struct {
	digest  uint64
	tokens  int64
	forHour bool
}

// cache is the prompt cache of a server. A run that cutoff drives is told each task's [Size] instead.
type cache struct {
	entries map[uint64]cached
}

// cached can be read from the end of the request that wrote it.
type cached struct{ from, until time.Duration }

// split reads the longest prefix that is cached, and writes what follows it up to the last cache point.
func (c *cache) split(prefixes []prefix, now time.Duration) (read, written int64) {
	for _, p := range prefixes {
		if entry, ok := c.entries[p.digest]; ok && entry.from <= now && now < entry.until {
			read = p.tokens
		}
	}
	return read, prefixes[len(prefixes)-1].tokens - read
}

// keep writes or refreshes the prefixes of a request that takes the given time.
func (c *cache) keep(prefixes []prefix, now, takes time.Duration) {
	if c.entries == nil || len(c.entries) >= maxCached {
		c.entries = map[uint64]cached{}
	}
	for _, p := range prefixes {
		entry := c.entries[p.digest]
		if now >= entry.until {
			entry.from = now + takes
		}
		if entry.until = now + takes + 5*time.Minute; p.forHour {
			entry.until = now + takes + time.Hour
		}
		c.entries[p.digest] = entry
	}
}
