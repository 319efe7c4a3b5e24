package load

import (
	"iter"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/rig"
	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/wire"
	"github.com/cutoff/cutoff/schema"
)

// Replay judges a run again from its two logs, in memory that does not grow with
// them. duration is the planned one, and account may be nil. A wire log that stops
// before its end event gives a partial result.
//
// The logs do not hold a subject's faults, or an account given other than by a ledger.
func Replay(c *schema.Charter, terms rules.Terms, duration time.Duration, events iter.Seq[*wire.Event], account iter.Seq[*ledger.Event]) *Result {
	tally := NewTally(c, terms, duration)
	judge := rules.New(terms, tally.Retire)
	if account == nil {
		account = func(func(*ledger.Event) bool) {}
	}
	next, stop := iter.Pull(account)
	defer stop()
	claim, more := next()
	var origin time.Time
	if more {
		origin = claim.Time
	}
	take := func() {
		rig.Account(judge, claim)
		claim, more = next()
	}
	for e := range events {
		for more && claim.Time.Sub(origin) < e.At {
			take()
		}
		// Within an instant, a dispatch is written just before its send, and says which layer made it.
		for announced := e.Kind != wire.Sent; !announced && more && claim.Time.Sub(origin) == e.At && (claim.Task == "" || judge.Task(claim.Task) != nil); take() {
			announced = claim.Kind == ledger.Dispatch && claim.Task == e.Task
		}
		judge.Observe(e)
		tally.Observe(e)
	}
	for more {
		take()
	}
	judge.Finish()

	r := tally.Result(duration)
	r.TakeBreaches(judge, 0)
	r.Judge(c, duration)
	return r
}
