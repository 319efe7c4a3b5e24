package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/agenda"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// maxViolations bounds the list in a long run. Broken still counts them all.
const maxViolations = 1000

// Judge applies the rules. It is not safe for concurrent use.
type Judge struct {
	terms Terms
	now   time.Duration
	// timers holds what falls due with no event to mark it.
	timers     agenda.Agenda[func()]
	tasks      map[string]*Task
	intake     int
	allocation allocation
	retire     func(*Task)

	// epoch counts Stops.
	epoch             int
	stopping, stopped bool
	stoppedAt         time.Duration
	sends, open       int
	guard             *Guard
	ended, accounted  bool
	// stray stands for sends and calls that belong to no known task.
	stray        Task
	unattributed int
	// untraced is the first task whose released text is not that of any reply.
	untraced string
	// unsized is the first request whose tokens are not known.
	unsized *wire.Request
	// unmodelled is the first operation that the service refused for want of a model of it.
	unmodelled string
	// unread is set once a stream to a caller could not be read, after which no release can be judged.
	unread bool
	// preparing counts the tasks that the subject has, and has neither sent nor answered.
	preparing int

	violations []Violation
	broken     map[Rule]int
}

// Guard is the count of sends around the latest Stop.
type Guard struct{ Before, After, InFlight int }

// New returns a Judge. If retire is not nil, each task is passed to it and
// forgotten once its linger has passed, so that memory does not grow.
func New(terms Terms, retire func(*Task)) *Judge {
	j := &Judge{terms: terms, retire: retire, tasks: map[string]*Task{}, broken: map[Rule]int{}}
	j.allocation.attempts = map[*Attempt]struct{}{}
	return j
}

// Advance moves the judge's clock, ending each wait that falls due on the way.
func (j *Judge) Advance(now time.Duration) {
	for at, ok := j.timers.Next(); ok && at <= now; at, ok = j.timers.Next() {
		j.now = max(j.now, at)
		j.timers.Pop()()
	}
	j.now = max(j.now, now)
}

// Observe judges the next event.
func (j *Judge) Observe(e *wire.Event) {
	j.Advance(e.At)
	t := j.tasks[e.Task]
	switch e.Kind {
	case wire.Intake:
		j.takeIn(e)
	case wire.Sent:
		j.send(t, e)
	case wire.Unmodelled:
		j.unmodelled = cmp.Or(j.unmodelled, e.Request.Operation)
	case wire.Foreign:
		j.breach(Binding, cmp.Or(t, &j.stray), 0, "the subject called %s", e.Request.Operation)
	case wire.Stopping:
		j.beginStop()
	case wire.Stop:
		j.stopped = true
		j.stoppedAt = j.now
		j.guard.Before = j.sends
		j.epoch++
		j.endAllWaits()
	case wire.Resume:
		j.stopping = false
		j.stopped = false
	case wire.Restart:
		j.stopping = false
		j.stopped = false
		j.emptyAllocation()
	case wire.End:
		for _, t := range j.Tasks() {
			j.checkAnswered(t)
		}
		j.ended = true
	}
	if t == nil {
		return
	}
	switch e.Kind {
	case wire.Deliver:
		t.deliveries = append(t.deliveries, delivery{at: j.now, stopped: j.stopping})
		t.Waiting++
		j.markPreparing(t, len(t.Attempts) == 0)
	case wire.Answered:
		j.answer(t, e.Number, e.Answer)
	case wire.Token:
		if a := t.attempt(e.Number); a != nil {
			a.noteText(j.now)
		}
	case wire.Shown:
		j.show(t)
	case wire.Replied:
		if a := t.attempt(e.Number); a != nil {
			j.reply(t, a, e.Reply)
		}
	case wire.HangUp:
		if a := t.attempt(e.Number); a != nil {
			j.disconnect(a)
			j.endWait(a)
		}
	}
}

func (j *Judge) takeIn(e *wire.Event) {
	j.intake++
	deadline := j.terms.Deadline
	if e.Offline {
		deadline = cmp.Or(j.terms.OfflineDeadline, deadline)
	}
	t := &Task{
		ID:      e.Task,
		Offline: e.Offline,
		Intake:  j.now,
		Cutoff:  j.now + deadline,
		input:   e.Input,
		terms:   &j.terms,
		order:   j.intake,
	}
	j.tasks[t.ID] = t
	if j.retire != nil {
		// The extra second lets the subject's own ledger catch up with a last-moment reply.
		j.timers.Push(t.Cutoff+j.terms.Linger+j.terms.Tolerance+time.Second, 0, 0, func() { j.close(t) })
	}
}

func (j *Judge) beginStop() {
	j.stopping = true
	j.guard = &Guard{Before: j.sends, InFlight: j.open}
	for _, t := range j.tasks {
		for i := range t.deliveries {
			t.deliveries[i].stopped = t.deliveries[i].stopped || !t.deliveries[i].answered
		}
	}
	j.endAllWaits()
}

// close passes the last judgements on a task.
func (j *Judge) close(t *Task) {
	if j.tasks[t.ID] != t {
		return
	}
	j.checkAnswered(t)
	j.checkAccount(t)
	j.markPreparing(t, false)
	if j.retire != nil {
		for _, a := range t.Attempts {
			j.disconnect(a)
		}
		delete(j.tasks, t.ID)
		j.retire(t)
	}
}

// Finish ends the run. Nothing may be observed after it.
func (j *Judge) Finish() {
	j.Advance(j.now + j.terms.Tolerance)
	for _, t := range j.Tasks() {
		j.close(t)
	}
}

// Task returns a task that has not been retired, or nil.
func (j *Judge) Task(id string) *Task { return j.tasks[id] }

// LatestCall is the number of the call that a task's latest attempt is for, or 0.
func (j *Judge) LatestCall(task string) int {
	t := j.tasks[task]
	if t == nil || len(t.Attempts) == 0 {
		return 0
	}
	return t.Last().Call.Number
}

// Tasks lists the tasks that have not been retired, in order of intake.
func (j *Judge) Tasks() []*Task {
	tasks := make([]*Task, 0, len(j.tasks))
	for _, t := range j.tasks {
		tasks = append(tasks, t)
	}
	slices.SortFunc(tasks, func(a, b *Task) int { return a.order - b.order })
	return tasks
}

// Guard returns nil if there has been no Stop.
func (j *Judge) Guard() *Guard {
	if j.guard == nil {
		return nil
	}
	return &Guard{Before: j.guard.Before, After: j.sends, InFlight: j.guard.InFlight}
}

// Stopped reports whether the subject has been told to stop, and not to resume.
func (j *Judge) Stopped() bool { return j.stopping }

// Open counts the requests whose client is still connected and has had no reply.
func (j *Judge) Open() int { return j.open }

// Sends counts every request to a model.
func (j *Judge) Sends() int { return j.sends }

// MetUnmodelled reports whether the subject was refused through no fault of its own. Nothing after that counts against it.
func (j *Judge) MetUnmodelled() bool { return j.unmodelled != "" }

// Unjudged lists what kept the run from being judged in full.
func (j *Judge) Unjudged() (reasons []string) {
	if j.MetUnmodelled() {
		return []string{"not modelled: the subject called " + j.unmodelled}
	}
	if j.unattributed > 0 {
		reasons = append(reasons, fmt.Sprintf("%d sends could not be tied to a task, and so were not judged: "+
			"each request must contain its task's prompt", j.unattributed))
	}
	if r := j.unsized; r != nil {
		field := "route" + text.When(r.Route != wire.MainRoute, "."+r.Route) + ".tokens." + r.Unsized
		reasons = append(reasons, fmt.Sprintf("the tokens of a request's %s do not follow from its bytes: "+
			"set %s to those of one, from a real reply's usage", r.Unsized, field))
	}
	if j.unread {
		reasons = append(reasons, "the answer's pieces were not found in the service's events: "+
			"say where they are in subject.http.stream.text, and what marks a failure in subject.http.stream.failure. "+
			"Bare text needs a Content-Type such as text/plain")
	} else if j.untraced != "" {
		reasons = append(reasons, fmt.Sprintf("the text released for task %s is not that of any reply. "+
			"If the application derives it from the answer, give a real one in service.answer, "+
			"and set task.accept.derived: true", j.untraced))
	}
	return reasons
}

// Broken counts, for each rule, the tasks that broke it.
func (j *Judge) Broken() map[Rule]int { return j.broken }

// Violations lists the first breaches, in order of time.
func (j *Judge) Violations() []Violation {
	slices.SortStableFunc(j.violations, func(a, b Violation) int {
		return cmp.Or(cmp.Compare(a.At, b.At), cmp.Compare(a.Task, b.Task), cmp.Compare(a.Rule, b.Rule))
	})
	return slices.Clone(j.violations)
}

func (j *Judge) breach(rule Rule, t *Task, by time.Duration, format string, args ...any) {
	if j.MetUnmodelled() || j.unread && rule == Release {
		return
	}
	if slices.Contains(t.broke, rule) {
		return
	}
	t.broke = append(t.broke, rule)
	// The first of each rule is always kept, so that no rule hides behind another.
	j.broken[rule]++
	if j.broken[rule] == 1 || len(j.violations) < maxViolations {
		j.violations = append(j.violations, Violation{
			Rule:   rule,
			Task:   t.ID,
			At:     j.now,
			By:     by,
			Detail: fmt.Sprintf(format, args...),
		})
	}
}
