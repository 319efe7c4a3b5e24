package ledger

import (
	"hash/maphash"
	"time"
)

// sameIntake is how far two readings of one intake may differ. An envelope
// moves each onto its monotonic clock, which shifts it slightly.
const sameIntake = time.Millisecond

// forgotten recognises a task that comes again long after its end, in eight
// bytes a task: 48 bits of its ID's hash, and the millisecond of its intake
// within a period of about a minute.
type forgotten struct {
	seed     maphash.Seed
	byPeriod map[int64][]uint64
	// indexed replaces a period's list once it has been searched, which is rare.
	indexed map[int64]map[uint64]bool
}

func newForgotten() *forgotten {
	return &forgotten{maphash.MakeSeed(), map[int64][]uint64{}, map[int64]map[uint64]bool{}}
}

func (f *forgotten) mark(id string, intake time.Time) (period int64, mark uint64) {
	milliseconds := intake.UnixMilli()
	return milliseconds >> 16, maphash.String(f.seed, id)<<16 | uint64(milliseconds&0xffff)
}

func (f *forgotten) add(id string, intake time.Time) {
	period, mark := f.mark(id, intake)
	f.byPeriod[period] = append(f.byPeriod[period], mark)
}

func (f *forgotten) has(id string, intake time.Time) bool {
	for shift := -sameIntake; shift <= sameIntake; shift += time.Millisecond {
		period, mark := f.mark(id, intake.Add(shift))
		for _, known := range f.byPeriod[period] {
			if f.indexed[period] == nil {
				f.indexed[period] = map[uint64]bool{}
			}
			f.indexed[period][known] = true
		}
		delete(f.byPeriod, period)
		if f.indexed[period][mark] {
			return true
		}
	}
	return false
}
