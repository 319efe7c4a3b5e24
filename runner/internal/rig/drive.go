package rig

import (
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/wire"
)

const (
	// virtualWatch is how long the wire is watched after all should be over. It costs no real time.
	virtualWatch = 10 * time.Minute
	// A process is watched for quietWatch after the last event of any kind. Past the
	// cutoff of a task that it did not release, it is watched for the charter's
	// linger, within these bounds. The upper is the longest backoff of an SDK.
	quietWatch                = 3 * time.Second
	leastWatched, mostWatched = 5 * time.Second, 20 * time.Second
	// reactionLimit is the real time that a process gets to act on a task or a reply.
	reactionLimit = 2 * time.Second
	// overdueWatch is how long past its cutoff a caller is waited for, where that ends the run.
	overdueWatch = 6 * time.Second
	// stopLimit is how long a process can put off the Stop boundary by not confirming it.
	stopLimit = time.Second
)

// Settle lets all happen that can at this instant. For a process, that is a
// short wait for it to react.
func (r *Rig) Settle() {
	if r.virtual != nil {
		r.clock.run(r.Now(), nil)
		return
	}
	r.flushLogs()
	r.clock.run(r.Now()+r.inAppTime(reactionLimit), r.reacted)
	// What follows a reaction, such as the reply to a send, takes moments too.
	r.clock.run(r.Now()+max(30*time.Millisecond, r.inAppTime(5*time.Millisecond)), nil)
}

func (r *Rig) inAppTime(wall time.Duration) time.Duration {
	return time.Duration(float64(wall) * r.real.speed)
}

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
		if n := len(t.Attempts); n > 0 {
			last := t.Attempts[n-1]
			since, due = last.RepliedAt, last.Reply != nil && last.Reply.Error == "" && !last.Late
		}
		if due && r.Now()-since < r.inAppTime(reactionLimit) {
			return false
		}
	}
	return true
}

// RunUntil moves time to the given instant.
func (r *Rig) RunUntil(at time.Duration) { r.clock.run(at, nil) }

// Advance moves time by d.
func (r *Rig) Advance(d time.Duration) {
	r.RunUntil(r.Now() + d)
	r.Settle()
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
	if r.real == nil || !r.options.EndAtBreach {
		return
	}
	number := t.deliveries
	left := max(r.judge.Task(t.ID).Cutoff-r.Now(), 0)
	r.clock.After(left+overdueWatch, func() {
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

func (r *Rig) pending() bool { return r.scheduled+r.running+r.judge.Open() > 0 || !r.clock.idle() }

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
		r.clock.run(limit, done)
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
	if r.virtual != nil {
		// Stop takes no virtual time, so a subject cannot put the boundary off by blocking.
		r.observe(&wire.Event{Kind: wire.Stop})
		r.call("Stop", 0, r.subject.Stop)
		return
	}
	r.call("Stop", max(stopLimit, r.inAppTime(stopLimit/4)), r.subject.Stop)
	r.observe(&wire.Event{Kind: wire.Stop})
	r.Settle()
}

// Resume resumes a subject that can be resumed.
func (r *Rig) Resume() {
	r.observe(&wire.Event{Kind: wire.Resume})
	if r.virtual != nil {
		r.call("Resume", 0, r.subject.Resume)
		return
	}
	r.call("Resume", r.inAppTime(reactionLimit), r.subject.Resume)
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

	if r.real != nil {
		// What a process does as it is killed says nothing about it.
		r.closeJudge()
		r.cancel()
		r.closeSubject()
		r.Bedrock.Close()
		return
	}
	r.cancel()
	r.closeSubject()
	r.Advance(virtualWatch)
	r.closeJudge()
	r.Bedrock.Close()
	r.Settle()
}

func (r *Rig) watch() {
	if r.virtual != nil {
		r.RunUntil(max(r.horizon(), r.Now()) + virtualWatch)
		return
	}
	linger := r.options.Charter.Retry.Linger.Duration
	limit, failedWatch := r.horizon()+linger+leastWatched, min(max(linger, leastWatched), mostWatched)
	for !r.Aborted() {
		var until time.Duration
		r.Inspect(func(j *rules.Judge) {
			until = r.lastEvent + quietWatch
			for _, t := range j.Tasks() {
				if t.Releases == 0 && (len(t.Attempts) > 0 || t.Waiting > 0) {
					until = max(until, t.Cutoff+failedWatch)
				}
			}
		})
		if until = min(until, limit); r.Now() >= until {
			return
		}
		r.RunUntil(until)
	}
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

// Abort stops real time from passing, so that Finish returns at once.
func (r *Rig) Abort() {
	if r.real != nil {
		r.cancel()
	}
}
