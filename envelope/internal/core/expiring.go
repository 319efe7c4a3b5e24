package core

import (
	"slices"
	"time"
)

// expiring is a map whose entries lapse. Lookups do the clearing, so it needs no
// goroutine. The zero value is empty; the caller provides the locking.
type expiring[V any] struct {
	byKey map[string]*expiringEntry[V]
	// Each lifetime has its own chain, so that a long one keeps no short one waiting.
	chains []*expiringChain[V]
}

// expiringChain is in order of insertion, which is nearly the order of lapsing.
type expiringChain[V any] struct {
	lifetime       time.Duration
	oldest, newest *expiringEntry[V]
}

type expiringEntry[V any] struct {
	key    string
	value  *V
	lapses time.Time
	next   *expiringEntry[V]
}

func (m *expiring[V]) get(key string, now time.Time) *V {
	m.clear(now)
	if entry := m.byKey[key]; entry != nil && now.Before(entry.lapses) {
		return entry.value
	}
	return nil
}

func (m *expiring[V]) clear(now time.Time) {
	for _, c := range m.chains {
		for ; c.oldest != nil && !now.Before(c.oldest.lapses); c.oldest = c.oldest.next {
			if m.byKey[c.oldest.key] == c.oldest {
				delete(m.byKey, c.oldest.key)
			}
		}
	}
	m.chains = slices.DeleteFunc(m.chains, func(c *expiringChain[V]) bool { return c.oldest == nil })
	if len(m.chains) == 0 {
		// Dropping the map returns what a burst made it grow to.
		m.byKey = nil
	}
}

func (m *expiring[V]) put(key string, value *V, from time.Time, lifetime time.Duration) {
	entry := &expiringEntry[V]{key: key, value: value, lapses: from.Add(lifetime)}
	if m.byKey == nil {
		m.byKey = map[string]*expiringEntry[V]{}
	}
	m.byKey[key] = entry
	for _, c := range m.chains {
		if c.lifetime == lifetime {
			c.newest.next = entry
			c.newest = entry
			return
		}
	}
	m.chains = append(m.chains, &expiringChain[V]{lifetime, entry, entry})
}
