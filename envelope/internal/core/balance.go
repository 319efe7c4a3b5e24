package core

import "time"

// balance is what counts against an allocation: units that are reserved, unknown
// or spent, and slots. The zero value is an unused batch; the caller provides the locking.
type balance struct {
	used    int64
	awaited int
	window  time.Duration
	// holds has all that still counts, and recent those whose window has not
	// passed, oldest first.
	holds  map[uint64]*hold
	recent []*hold
	// batch is the one hold of all attempts made with no window.
	batch  *hold
	lastID uint64
}

type hold struct {
	id      uint64
	units   int64
	sent    time.Time
	awaited int
	lapsed  bool
}

// setWindow returns nothing that still counts. A batch keeps no times, so under
// a new window all of it counts as sent now.
func (b *balance) setWindow(window time.Duration, now time.Time) {
	b.slide(now)
	b.window = window
	if window > 0 && b.batch != nil {
		b.batch.sent = now
		b.recent = append(b.recent, b.batch)
		b.batch = nil
	}
}

// reserve takes a slot and units, and returns the ID of their hold.
func (b *balance) reserve(units int64, now time.Time) uint64 {
	h := b.batch
	if h == nil {
		h = b.newHold(now)
	}
	h.units += units
	h.awaited++
	b.used += units
	b.awaited++
	return h.id
}

func (b *balance) newHold(now time.Time) *hold {
	if b.holds == nil {
		b.holds = map[uint64]*hold{}
	}
	b.lastID++
	h := &hold{id: b.lastID, sent: now}
	b.holds[h.id] = h
	if b.window > 0 {
		b.recent = append(b.recent, h)
	} else {
		b.batch = h
	}
	return h
}

func (b *balance) settle(settlement Settlement) {
	h := b.holds[settlement.Grant.ID]
	if h == nil {
		return
	}
	if !settlement.Late {
		h.awaited--
		b.awaited--
	}
	change := settlement.Units - settlement.Grant.Units
	h.units += change
	b.used += change
	b.dropIfOver(h)
}

func (b *balance) slide(now time.Time) {
	for b.window > 0 && len(b.recent) > 0 && now.Sub(b.recent[0].sent) >= b.window {
		b.recent[0].lapsed = true
		b.dropIfOver(b.recent[0])
		b.recent[0] = nil
		b.recent = b.recent[1:]
	}
}

func (b *balance) dropIfOver(h *hold) {
	if h.lapsed && h.awaited == 0 {
		b.used -= h.units
		delete(b.holds, h.id)
	}
}
