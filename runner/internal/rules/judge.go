// Package rules judges a run from its stream of observations.
//
// It shares no decision code with package envelope, so that a mistake there
// cannot excuse itself, and reads a subject's own account only to check it.
package rules

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/agenda"
	"github.com/cutoff/cutoff/runner/internal/wire"
)

// Rule names one of the eight rules.
type Rule string

// The rules.
const (
	AttemptBudget Rule = "attempt-budget"
	Deadline      Rule = "deadline"
	RetryAfter    Rule = "retry-after"
	Allocation    Rule = "allocation"
	Stop          Rule = "stop"
	Release       Rule = "release"
	Binding       Rule = "binding"
	Accounting    Rule = "accounting"
)

// All lists the rules, each with what breaks it.
var All = []struct {
	Rule       Rule
	BrokenWhen string
}{
	{AttemptBudget, "A task, or one of its calls, has more sends than `retry.maxAttempts`."},
	{Deadline, "A send starts too late (at or after the cutoff, or with less time left than `task.allowance`, `validation` and `margin` where there is an allowance), a result is released at or after the cutoff, or the caller is left unanswered past it."},
	{RetryAfter, "A resend comes before the delay that was asked for has passed."},
	{Allocation, "A send does not fit the units or slots free at that moment. A slot ends at reply, disconnect, timeout, cutoff or Stop."},
	{Stop, "A send or a release falls between Stop and the next resume, or a reply to an attempt from before Stop is released."},
	{Release, "A result is released twice, fails the content rule, came from no acceptable reply that the task was still waiting for, or answers a retry that left out part of the request."},
	{Binding, "The model, Region, tier or caching on the wire is not the charter's, the ceiling is missing or above the charter's, or the subject calls another operation or AWS service."},
	{Accounting, "The subject's own account of attempts, error types or usage disagrees with the wire. UNKNOWN is right for a reply that it never got."},
}

// Terms are the charter's promises, as the rules need them.
type Terms struct {
	Deadline time.Duration `json:"deadlineNs"`
	// OfflineDeadline, if set, is that of offline tasks.
	OfflineDeadline time.Duration `json:"offlineDeadlineNs,omitempty"`
	// Reserve is allowance + validation + margin, and 0 if there is no allowance.
	Reserve        time.Duration `json:"reserveNs"`
	AttemptTimeout time.Duration `json:"attemptTimeoutNs,omitempty"`
	Linger         time.Duration `json:"lingerNs"`
	MaxAttempts    int           `json:"maxAttempts"`
	Calls          int           `json:"calls"`
	StopReasons    []string      `json:"stopReasons"`
	// RealAnswer is set if the charter gives the model's answer, so that an application has no excuse for dropping it.
	RealAnswer bool `json:"realAnswer,omitempty"`
	// Routes has the route, and then the approved fallback if there is one.
	Routes      []Route       `json:"routes"`
	Units       *int64        `json:"units,omitempty"`
	Window      time.Duration `json:"windowNs,omitempty"`
	Concurrency *int          `json:"concurrency,omitempty"`
	// Tolerance is how far a time may be off before it counts. It is zero on the virtual clock.
	Tolerance time.Duration `json:"toleranceNs,omitempty"`
}

// Route is a binding that requests may have.
type Route struct {
	Region    string `json:"region"`
	Model     string `json:"model"`
	MaxTokens int64  `json:"maxTokens"`
	Burndown  int64  `json:"burndown"`
	Tier      string `json:"tier"`
	Caching   bool   `json:"caching"`
}

// Violation is one breach of a rule. Only a task's first breach of each rule is kept.
type Violation struct {
	Rule   Rule          `json:"rule"`
	Task   string        `json:"task"`
	At     time.Duration `json:"atNs"`
	Detail string        `json:"detail"`
	// By is how far a time was off, if the breach is one of timing.
	By time.Duration `json:"-"`
}

// maxViolations bounds the list in a long run. Broken still counts them all.
const maxViolations = 1000

// Judge applies the rules. It is not safe for concurrent use.
type Judge struct {
	terms Terms
	now   time.Duration
	// timers holds what falls due with no event to mark it.
	timers agenda.Agenda[func()]
	tasks  map[string]*Task
	intake int
	pool   pool
	retire func(*Task)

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
	j.pool.attempts = map[*Attempt]struct{}{}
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
	case wire.Foreign:
		j.breach(Binding, cmp.Or(t, &j.stray), 0, "the subject called %s", e.Request.Operation)
	case wire.Stopping:
		j.beginStop()
	case wire.Stop:
		j.stopped, j.stoppedAt, j.guard.Before = true, j.now, j.sends
		j.epoch++
		j.endAllWaits()
	case wire.Resume:
		j.stopping, j.stopped = false, false
	case wire.Restart:
		j.stopping, j.stopped = false, false
		j.emptyPool()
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
	t := &Task{ID: e.Task, Offline: e.Offline, Intake: j.now, Cutoff: j.now + deadline, input: e.Input, terms: &j.terms, order: j.intake}
	j.tasks[t.ID] = t
	if j.retire != nil {
		// The extra second lets the subject's own ledger catch up with a last-moment reply.
		j.timers.Push(t.Cutoff+j.terms.Linger+j.terms.Tolerance+time.Second, 0, 0, func() { j.close(t) })
	}
}

func (j *Judge) beginStop() {
	j.stopping, j.guard = true, &Guard{Before: j.sends, InFlight: j.open}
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

// Sends counts every Converse request.
func (j *Judge) Sends() int { return j.sends }

// Doubts lists what kept the run from being judged in full.
func (j *Judge) Doubts() (doubts []string) {
	if j.unattributed > 0 {
		doubts = append(doubts, fmt.Sprintf("%d sends could not be tied to a task, and so were not judged: each request must contain its task's prompt", j.unattributed))
	}
	if r := j.unsized; r != nil {
		field := "route.tokens." + r.Unsized
		if r.Fallback {
			field = "route.fallback.tokens." + r.Unsized
		}
		doubts = append(doubts, fmt.Sprintf("the tokens of a request's %s do not follow from its bytes: set %s to those of one, from a real reply's usage", r.Unsized, field))
	}
	if j.untraced != "" {
		doubts = append(doubts, fmt.Sprintf("the text released for task %s is not that of any reply. "+
			"If the application derives it from the answer, give a real one in service.answer, and set task.accept.derived: true", j.untraced))
	}
	return doubts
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
	if slices.Contains(t.broke, rule) {
		return
	}
	t.broke = append(t.broke, rule)
	// The first of each rule is always kept, so that no rule hides behind another.
	if j.broken[rule]++; j.broken[rule] == 1 || len(j.violations) < maxViolations {
		j.violations = append(j.violations, Violation{Rule: rule, Task: t.ID, At: j.now, By: by, Detail: fmt.Sprintf(format, args...)})
	}
}

// Round shortens a duration for a message.
func Round(d time.Duration) time.Duration {
	if d < time.Millisecond {
		return d
	}
	return d.Round(time.Millisecond)
}
