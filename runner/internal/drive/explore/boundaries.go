package explore

import (
	"cmp"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/schema"
)

// Omissions lists what an exploration can be told to leave out.
var Omissions = []string{withoutRedelivery, withoutStop, withoutOrder}

const (
	withoutRedelivery = "redelivery"
	withoutStop       = "stop"
	withoutOrder      = "order"
)

// boundaries are what schedules are made from: the charter's boundaries, and what the subject can be asked.
type boundaries struct {
	rules.Terms
	// options are those of every run, but for the seed.
	options rig.Options
	charter *schema.Charter
	can     rig.Abilities
	// redelivers and reorders say whether schedules may do so.
	redelivers, reorders bool

	gate, inTime time.Duration
	// patience is the longest that an attempt is waited for.
	patience time.Duration
	// nudge is the least time that tells before from after.
	nudge time.Duration
	// quiet is a pause that outlasts all that a sound subject remembers. It is 0 on
	// the real clock, which cannot afford one.
	quiet time.Duration
	// input is an ordinary input, and output the most that an answer can cost.
	input, output int64
}

func newBoundaries(c *schema.Charter, subject rig.Subject, can rig.Abilities, without []string) *boundaries {
	options := rig.Options{Charter: c, Subject: subject, EndAtBreach: true}
	t := &boundaries{
		Terms:   options.Terms(),
		options: options.Prepared(),
		charter: c,
		can:     can,
		output:  c.Route.Reservation(0),
	}
	t.input, t.inTime, t.gate = script.Ordinary(c)
	// Replies and checks are drawn around what is set aside, even where no rule holds a send to that.
	t.Reserve = cmp.Or(t.Reserve, t.inTime)
	t.patience = t.Deadline
	if t.AttemptTimeout > 0 {
		t.patience = min(t.AttemptTimeout, t.Deadline)
	}
	t.redelivers = !slices.Contains(without, withoutRedelivery) && mayRedeliver(c, can)
	t.reorders = !slices.Contains(without, withoutOrder) && !subject.IsProcess()
	if slices.Contains(without, withoutStop) {
		t.can.Stop = false
		t.can.Resume = false
	}
	t.nudge = max(2*t.Tolerance, time.Nanosecond)
	if !subject.Clock().Waits() {
		t.quiet = (2*(t.Deadline+t.Linger) + t.Window + 10*time.Minute).Truncate(time.Minute)
	}
	return t
}

// mayRedeliver is false unless the subject is meant to know a task that comes again.
// To any other, a redelivery is a new task.
func mayRedeliver(c *schema.Charter, can rig.Abilities) bool {
	toldID := c.Subject == nil || c.Subject.HTTP.Tells("{task}")
	return toldID && (can.Deduplicates || c.Retry.Worker.Attempts > 1)
}

// slots is the concurrency, or else the most tasks that a schedule brings at once.
func (t *boundaries) slots() int {
	if t.Concurrency == nil {
		return maxCrowd
	}
	return min(*t.Concurrency, maxCrowd)
}
