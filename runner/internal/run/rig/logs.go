package rig

import (
	"cmp"
	"slices"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Append takes an event of the subject's own ledger, which is its account.
func (r *Rig) Append(e ledger.Event) error {
	if e.Kind == ledger.Open {
		r.checkTerms(e.Terms)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.keepsLedger = true
	if !r.finished {
		feed.Account(r.judge, &e)
		if r.options.Ledger != nil {
			r.log(entry{task: e.Task, ledger: new(e)})
		}
	}
	return nil
}

// checkTerms catches an envelope that was built from a laxer configuration than the charter's.
func (r *Rig) checkTerms(terms *ledger.Terms) {
	const format = "the envelope was built with %s %v, but the charter has %v: run cutoff export again"
	c := r.options.Charter
	if terms.Deadline > c.Task.Deadline.Duration {
		r.fault(format, "deadline", terms.Deadline, c.Task.Deadline)
	}
	if terms.MaxAttempts > c.Retry.MaxAttempts {
		r.fault(format, "retry.maxAttempts", terms.MaxAttempts, c.Retry.MaxAttempts)
	}
}

// accountsAsItGoes reports whether the subject keeps an account of tasks that will be gone by the end of the run.
func (r *Rig) accountsAsItGoes() bool { return r.options.Retire != nil && r.subject.Account != nil }

func (r *Rig) takeAccount(id string) {
	defer func() {
		if p := recover(); p != nil {
			r.recovered("Account", p)
		}
	}()
	attempts := r.subject.Account(id)
	if attempts == nil && r.options.Subject.IsProcess() {
		return // a process may account for some tasks only
	}
	var claims []rules.Claim
	for _, a := range attempts {
		claims = append(claims, rules.Claim{Error: a.Error, Usage: feed.Usage(a.Usage)})
	}
	retired := false
	r.Inspect(func(j *rules.Judge) {
		retired = j.Task(id) == nil
		j.ClaimAll(id, claims)
	})
	if retired && !r.options.Subject.IsProcess() {
		r.fault("Account took more than a second, so task %s could not be checked", id)
	}
}

// logs holds the events of one step of the virtual clock, whose goroutines run in no set order.
type logs struct {
	entries []entry
	// retired is what the service can forget. It is told later, since it takes its lock before the rig's.
	retired []string
}

type entry struct {
	at     time.Duration
	task   string
	wire   *wire.Event
	ledger *ledger.Event
}

// last is 1 for a send, which may need a slot that another task gave up in the same step.
func (e entry) last() int {
	if e.wire != nil && e.wire.Kind == wire.Sent {
		return 1
	}
	return 0
}

// hangUp is the number of the send that a client gave up, since several can end together.
func (e entry) hangUp() int {
	if e.wire != nil && e.wire.Kind == wire.HangUp {
		return e.wire.Number
	}
	return 0
}

func (r *Rig) log(e entry) {
	if !r.time.Ordered() {
		r.emit(e)
		return
	}
	e.at = r.time.Now()
	r.logs.entries = append(r.logs.entries, e)
}

func (r *Rig) emit(e entry) {
	if e.wire != nil {
		r.options.Wire(e.wire)
	} else {
		r.options.Ledger(e.ledger)
	}
}

func (r *Rig) flushLogs() {
	r.mu.Lock()
	if len(r.logs.entries)+len(r.logs.retired) == 0 {
		r.mu.Unlock()
		return
	}
	slices.SortStableFunc(r.logs.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.at, b.at), a.last()-b.last(), cmp.Compare(a.task, b.task), a.hangUp()-b.hangUp())
	})
	for _, e := range r.logs.entries {
		r.emit(e)
	}
	retired := r.logs.retired
	r.logs = logs{entries: r.logs.entries[:0]}
	r.mu.Unlock()

	for _, id := range retired {
		r.Bedrock.Forget(id)
	}
}

func (r *Rig) retire(t *rules.Task) {
	delete(r.tasks, t.ID)
	r.logs.retired = append(r.logs.retired, t.ID)
	r.options.Retire(t)
}
