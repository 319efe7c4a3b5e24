package rig

import (
	"context"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
)

// Settle lets all happen that can at this instant. For a process, that is a short wait for it to react.
func (r *Rig) Settle() { r.time.Settle(r.reacted) }

// reacted is false while a task has just been given to the subject, or just had
// a good reply, and nothing has come of it.
func (r *Rig) reacted() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	limit := r.options.Charter.Allocation.Concurrency
	slotFree := limit == nil || r.judge.Balance().Awaited < *limit
	for _, t := range r.judge.Tasks() {
		if t.Waiting == 0 {
			continue
		}
		since, _ := t.Started()
		due := slotFree
		if last := t.Last(); last != nil {
			since = last.RepliedAt
			due = last.Succeeded() && !last.Late
		}
		if due && r.Now()-since < r.time.Limits().Reaction {
			return false
		}
	}
	return true
}

// RunUntil moves time to the given instant.
func (r *Rig) RunUntil(at time.Duration) { r.time.Run(at, nil) }

// Advance moves time by d.
func (r *Rig) Advance(d time.Duration) {
	r.RunUntil(r.Now() + d)
	r.Settle()
}

// Reach is RunUntil for a long stretch. It reports false if ctx, or the run, ends first.
func (r *Rig) Reach(ctx context.Context, at time.Duration) bool {
	for ctx.Err() == nil && !r.Aborted() {
		r.RunUntil(min(at, r.Now()+r.time.Limits().Step))
		if r.Now() >= at {
			return true
		}
	}
	return false
}

// AwaitAnswers moves time until no caller waits, or the last cutoff has passed.
func (r *Rig) AwaitAnswers() {
	r.runWhile(r.Tolerance(), func() bool { return r.scheduled+r.running > 0 })
}

// Await moves time until a task has been answered or, if sent is set, sent, and at most until the last cutoff.
func (r *Rig) Await(id string, sent bool) {
	r.runWhile(r.Tolerance(), func() bool {
		t := r.judge.Task(id)
		answered := t.Answer != nil && t.Waiting == 0
		return !answered && (!sent || len(t.Attempts) == 0)
	})
}

// watchCaller ends the run if a delivery is never answered. The verdict is then
// settled, and all that follows would be waited for in vain. It needs r.mu.
func (r *Rig) watchCaller(t *task) {
	overdue := r.time.Limits().Overdue
	if overdue == 0 || !r.options.EndAtBreach {
		return
	}
	number := t.deliveries
	left := max(r.judge.Task(t.ID).Cutoff-r.Now(), 0)
	r.time.After(left+overdue, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if t.deliveries == number && r.judge.Task(t.ID).Waiting > 0 && !r.Aborted() {
			r.observeLocked(&wire.Event{Kind: wire.End})
			r.cancel()
		}
	})
}

// Drain moves time until nothing is pending, or the last cutoff and linger have passed.
func (r *Rig) Drain() {
	r.runWhile(r.options.Charter.Retry.Linger.Duration+r.Tolerance(), r.pending)
}

func (r *Rig) pending() bool { return r.scheduled+r.running+r.judge.Open() > 0 || !r.time.Idle() }

// runWhile moves time while busy, which is called under r.mu, up to grace past the last cutoff.
func (r *Rig) runWhile(grace time.Duration, busy func() bool) {
	done := func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return !busy()
	}
	// A redelivery can move the limit.
	for limit := time.Duration(-1); limit != r.horizon()+grace; {
		limit = r.horizon() + grace
		r.time.Run(limit, done)
	}
	r.Settle()
}

func (r *Rig) horizon() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastCutoff
}

// Stop stops a subject that can be stopped.
func (r *Rig) Stop() {
	r.observe(&wire.Event{Kind: wire.Stopping})
	limit := r.time.Limits().Stop
	if limit == 0 {
		// A subject cannot put the boundary off by blocking.
		r.observe(&wire.Event{Kind: wire.Stop})
		r.call("Stop", 0, r.subject.Stop)
		return
	}
	r.call("Stop", limit, r.subject.Stop)
	r.observe(&wire.Event{Kind: wire.Stop})
	r.Settle()
}

// Resume resumes a subject that can be resumed.
func (r *Rig) Resume() {
	r.observe(&wire.Event{Kind: wire.Resume})
	r.call("Resume", r.time.Limits().Resume, r.subject.Resume)
	r.Settle()
}

// Finish drains the run, watches for what a subject does after it has answered,
// closes the subject, and passes the last judgements.
func (r *Rig) Finish() {
	r.Drain()
	r.watch()
	if !r.Aborted() {
		r.observe(&wire.Event{Kind: wire.End})
	}
	r.collectAccount()

	if r.options.Subject.IsProcess() {
		// What a process does as it is killed says nothing about it.
		r.closeJudge()
		r.cancel()
		r.closeSubject()
		r.Bedrock.Close()
		r.flushLogs()
		return
	}
	r.cancel()
	r.closeSubject()
	r.Advance(clock.LongWatch)
	r.closeJudge()
	r.Bedrock.Close()
	r.Settle()
}

func (r *Rig) watch() {
	r.watching.Store(true)
	defer r.watching.Store(false)
	r.time.Watch(r.watched())
}

func (r *Rig) watched() clock.Watched {
	return clock.Watched{
		LastCutoff: r.horizon(),
		Linger:     r.options.Charter.Retry.Linger.Duration,
		Latest:     r.latest,
	}
}

// latest is used as a method value, into which Go 1.26 inlines a closure wrongly. See .ci/run.
//
//go:noinline
func (r *Rig) latest() (event, failedCutoff time.Duration) {
	r.Inspect(func(j *rules.Judge) {
		event = r.lastEvent
		for _, t := range j.Tasks() {
			if t.Releases == 0 && (len(t.Attempts) > 0 || t.Waiting > 0) {
				failedCutoff = max(failedCutoff, t.Cutoff)
			}
		}
	})
	return event, failedCutoff
}

func (r *Rig) collectAccount() {
	if r.subject.Account == nil {
		return
	}
	var tasks []*rules.Task
	r.Inspect(func(j *rules.Judge) {
		tasks = slices.DeleteFunc(j.Tasks(), func(t *rules.Task) bool { return r.tasks[t.ID].restarts < r.restarts })
	})
	r.call("Account", time.Minute, func() {
		for _, t := range tasks {
			r.takeAccount(t.ID)
		}
	})
}

func (r *Rig) closeJudge() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.judge.Finish()
	r.finished = true
}

// Abort stops a process's time from passing, so that Finish returns at once.
func (r *Rig) Abort() {
	if r.options.Subject.IsProcess() {
		r.cancel()
	}
}
