package tally

import (
	"iter"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema"
)

// Replay judges a run again from its two logs, in memory that does not grow with
// them. duration is the planned one. A wire log that stops
// before its end event gives a partial result.
//
// The logs do not hold a subject's faults, or an account given other than by a ledger.
func Replay(
	c *schema.Charter, terms rules.Terms, duration time.Duration, events iter.Seq[*wire.Event], account iter.Seq[*ledger.Event],
) *Result {
	tally := New(c, terms, duration)
	judge := rules.New(terms, tally.Retire)
	feed.Run(judge, events, account, tally.Observe)
	judge.Finish()

	r := tally.Result(duration)
	r.TakeBreaches(judge)
	r.Judge(c, duration)
	return r
}
