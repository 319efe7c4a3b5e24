package envelope

import "time"

// expiring is a map whose entries lapse. Lookups do the clearing, so it needs no
// goroutine. The zero value is empty; the caller provides the locking.
type expiring[V any] struct {
	byKey map[string]*expiringEntry[V]
	// Entries are chained by insertion, which is nearly the order of lapsing.
	oldest, newest *expiringEntry[V]
}

type expiringEntry[V any] struct {
	key    string
	value  *V
	lapses time.Time
	next   *expiringEntry[V]
}

func (m *expiring[V]) get(key string, now time.Time) *V {
	for ; m.oldest != nil && !now.Before(m.oldest.lapses); m.oldest = m.oldest.next {
		if m.byKey[m.oldest.key] == m.oldest {
			delete(m.byKey, m.oldest.key)
		}
	}
	if m.oldest == nil {
		// Dropping the map returns what a burst made it grow to.
		*m = expiring[V]{}
	}
	if entry := m.byKey[key]; entry != nil && now.Before(entry.lapses) {
		return entry.value
	}
	return nil
}

func (m *expiring[V]) put(key string, value *V, lapses time.Time) {
	entry := &expiringEntry[V]{key: key, value: value, lapses: lapses}
	if m.oldest == nil {
		m.byKey, m.oldest = map[string]*expiringEntry[V]{}, entry
	} else {
		m.newest.next = entry
	}
	m.byKey[key], m.newest = entry, entry
}
