package bedrock

import (
	"slices"
	"time"
)

// leastCached is the shortest prefix, in tokens, that most models will cache.
const leastCached = 1024

// maxCached bounds the cache's memory. When it is full, it starts again empty.
const maxCached = 50_000

// prefix is the input up to one cache point, or up to the end of an opening that one follows.
type prefix struct {
	digest  uint64
	tokens  int64
	forHour bool
	// ofTask is set if it takes in a task's own prompt.
	ofTask bool
}

// cache is the prompt cache.
type cache struct {
	entries map[uint64]cached
}

// cached can be read from the end of the request that wrote it.
type cached struct {
	from, until time.Duration
	// tokens differs among openings of one digest, and is the longest that was written.
	tokens int64
}

// cacheUse is how a request's input divides.
type cacheUse struct {
	read, written int64
	// missed is the declared reads that were not in the cache.
	missed int64
}

// useCache decides a request's hits from its prefixes. Where the runner has declared a task's
// size, they go no further than that.
func (b *Bedrock) useCache(c *incoming, size Size) cacheUse {
	var read, cacheable int64
	if len(c.prefixes) > 0 {
		read = b.cache.longest(c.prefixes, b.config.Clock.Now())
		cacheable = c.prefixes[len(c.prefixes)-1].tokens
	}
	if b.config.Stateless {
		return cacheUse{read: read, written: cacheable - read}
	}
	read = min(read, size.CacheRead)
	missed := size.CacheRead - read
	return cacheUse{read: read, written: min(size.CacheWrite+missed, cacheable-read), missed: missed}
}

// keepCached leaves out, in a run that the runner drives, what no later task could read.
func (b *Bedrock) keepCached(c *incoming, takes time.Duration) {
	prefixes := c.prefixes
	if own := slices.IndexFunc(prefixes, func(p prefix) bool { return p.ofTask }); own >= 0 && !b.config.Stateless {
		prefixes = prefixes[:own]
	}
	for _, p := range prefixes {
		b.cache.keep(p, b.config.Clock.Now(), takes)
	}
}

// longest gives the tokens of the longest prefix that is cached.
func (c *cache) longest(prefixes []prefix, now time.Duration) (read int64) {
	for _, p := range prefixes {
		entry := c.entries[p.digest]
		if entry.from <= now && now < entry.until {
			read = max(read, min(p.tokens, entry.tokens))
		}
	}
	return read
}

// keep writes or refreshes a prefix of a request that takes the given time.
func (c *cache) keep(p prefix, now, takes time.Duration) {
	if c.entries == nil || len(c.entries) >= maxCached {
		c.entries = map[uint64]cached{}
	}
	entry := c.entries[p.digest]
	if now >= entry.until {
		entry = cached{from: now + takes}
	}
	lasts := 5 * time.Minute
	if p.forHour {
		lasts = time.Hour
	}
	entry.from = min(entry.from, now+takes)
	entry.until = max(entry.until, now+takes+lasts)
	entry.tokens = max(entry.tokens, p.tokens)
	c.entries[p.digest] = entry
}
