// Package feed gives the rules what they judge: terms from a charter, claims from a ledger, and saved runs.
package feed

import (
	"iter"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema"
)

// Terms gives the rules their numbers, straight from the charter and not by
// way of the envelope's configuration.
func Terms(c *schema.Charter, tolerance time.Duration) rules.Terms {
	terms := rules.Terms{
		Deadline:        c.Task.Deadline.Duration,
		OfflineDeadline: c.Task.Offline.Deadline.Duration,
		FirstToken:      c.Task.FirstToken.Duration,
		IdleTimeout:     c.Retry.IdleTimeout.Duration,
		RealAnswer:      c.Service.Answer != nil,
		AttemptTimeout:  c.Retry.AttemptTimeout.Duration,
		Linger:          c.Retry.Linger.Duration,
		MaxAttempts:     c.Retry.MaxAttempts,
		Calls:           c.Task.Calls,
		StopReasons:     c.Task.Accept.StopReasons,
		Units:           c.Allocation.Units,
		Window:          c.Allocation.Window.Duration,
		Concurrency:     c.Allocation.Concurrency,
		Tolerance:       tolerance,
	}
	if c.Task.Allowance.Duration > 0 {
		terms.Reserve = c.Task.Reserve()
	}
	for _, route := range c.Routes() {
		terms.Routes = append(terms.Routes, rules.Route{
			Name:      route.Name,
			Region:    route.Region,
			Model:     route.WireModel(),
			MaxTokens: int64(route.MaxTokens),
			Burndown:  route.Burndown,
			Tier:      route.Tier,
			Caching:   route.Caching,
		})
	}
	return terms
}

// Account gives the judge whatever a ledger event claims about the wire.
func Account(judge *rules.Judge, e *ledger.Event) {
	switch e.Kind {
	case ledger.Open:
		judge.KeepsAccount()
	case ledger.Dispatch:
		judge.Claim(e.Task, e.Attempt, rules.Claim{Worker: e.Layer == ledger.LayerWorker})
	case ledger.Unsent:
		judge.Retract(e.Task, e.Attempt)
	case ledger.Reply:
		judge.Claim(e.Task, e.Attempt, rules.Claim{Error: e.Response.Error, Usage: Usage(e.Response.Usage)})
	}
}

// Usage gives a ledger's counts as the wire has them. Nil stays nil, for UNKNOWN.
func Usage(u *ledger.Usage) *wire.Usage {
	if u == nil {
		return nil
	}
	return &wire.Usage{Input: u.Input, Output: u.Output, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite}
}

// Run shows a judge the wire log of a run, and tells it the subject's ledger as it was told in
// the run. It holds neither log in memory. judged, if set, gets each event once it has been observed.
func Run(
	judge *rules.Judge, observed iter.Seq[*wire.Event], account iter.Seq[*ledger.Event], judged func(*wire.Event),
) {
	next, stop := iter.Pull(account)
	defer stop()
	c := claims{judge: judge, next: next}
	c.head, _ = next()
	if c.head != nil {
		c.origin = c.head.Time
	}
	for e := range observed {
		c.tellBefore(e)
		judge.Observe(e)
		if judged != nil {
			judged(e)
		}
	}
	for c.head != nil {
		c.tell()
	}
}

// claims is a ledger that is being told to a judge.
type claims struct {
	judge *rules.Judge
	next  func() (*ledger.Event, bool)
	// head is the first event that is still to be told, and origin the time at which the run began.
	head   *ledger.Event
	origin time.Time
	// aligned is set once origin has been checked against the wire.
	aligned bool
}

// align moves the origin back for a ledger that was opened after the run began, by the intake
// of its first task. It reports false while the wire has yet to show that intake.
func (c *claims) align(e *wire.Event) bool {
	for c.head != nil && c.head.Task == "" {
		c.tell()
	}
	if c.head == nil {
		return true
	}
	t := c.judge.Task(c.head.Task)
	if t == nil {
		// By the first send, a task that the wire lacks is the subject's own.
		return e.Kind == wire.Sent
	}
	origin := c.head.Time.Add(-c.head.Elapsed - t.Intake)
	if origin.Before(c.origin) {
		c.origin = origin
	}
	return true
}

func (c *claims) tell() {
	Account(c.judge, c.head)
	c.head, _ = c.next()
}

func (c *claims) tellBefore(e *wire.Event) {
	c.aligned = c.aligned || c.align(e)
	if !c.aligned {
		return
	}
	for c.head != nil && c.head.Time.Sub(c.origin) < e.At {
		c.tell()
	}
	if e.Kind != wire.Sent {
		return
	}
	// Within an instant, a dispatch is written just before its send, and says which layer made it.
	for c.head != nil && c.head.Time.Sub(c.origin) == e.At {
		claim := c.head
		if claim.Task != "" && c.judge.Task(claim.Task) == nil {
			return
		}
		c.tell()
		if claim.Kind == ledger.Dispatch && claim.Task == e.Task {
			return
		}
	}
}
