package inert

import (
	"sort"
	"time"
)

const outageMessage = "Bedrock is unable to process your request."

// Spell is the state of the main route from a time until the next spell.
type Spell struct {
	From time.Duration
	// Slowdown is a factor on the latency of the requests that start in the spell.
	Slowdown float64
	// CapacityErrors is the share of requests that get a 503.
	CapacityErrors float64
	// Outage gives every request a 503, those already running included.
	Outage bool
}

// SetSpells sets what becomes of unscripted requests over time. The spells must be in order.
func (b *Bedrock) SetSpells(spells []Spell) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.spells = spells
}

func (b *Bedrock) spellAt(now time.Duration, route int) (current Spell, later []Spell) {
	current = Spell{Slowdown: 1}
	// A fallback on the same quotas is the same model in the same Region.
	if route > 0 && !b.config.Routes[route].SharesQuota {
		return current, nil
	}
	next := sort.Search(len(b.spells), func(i int) bool { return b.spells[i].From > now })
	if next > 0 {
		current = b.spells[next-1]
	}
	return current, b.spells[next:]
}

func firstOutage(spells []Spell, before time.Duration) (at time.Duration, found bool) {
	for _, s := range spells {
		if s.From >= before {
			break
		}
		if s.Outage {
			return s.From, true
		}
	}
	return 0, false
}
