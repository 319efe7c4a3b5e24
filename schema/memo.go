package schema

import "sync"

// memo remembers a pure function's results. It is bounded: it skips long keys,
// and starts afresh when full. The zero value is ready, and safe for concurrent use.
type memo[V any] struct {
	mu      sync.RWMutex
	results map[string]V
	bytes   int
}

func (m *memo[V]) get(key string, compute func() V) V {
	const maxEntries, maxKeyBytes = 1024, 4 << 20

	m.mu.RLock()
	result, ok := m.results[key]
	m.mu.RUnlock()
	if ok {
		return result
	}
	result = compute()
	if len(key) > maxKeyBytes {
		return result
	}

	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil || len(m.results) >= maxEntries || m.bytes+len(key) > maxKeyBytes {
		m.results = map[string]V{}
		m.bytes = 0
	}
	m.results[key] = result
	m.bytes += len(key)
	return result
}
