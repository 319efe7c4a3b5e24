package script

import (
	"fmt"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// Situation is something that a script can require to have come about.
type Situation struct {
	Name, Meaning string
	// A situation is one of a task, or else of the run.
	ofTask func(*rules.Task) bool
	ofRun  func(*session) bool
	// ofCharter, in place of either, gives what the charter must have changed.
	ofCharter func(*schema.Charter) []verdict.Finding
	// passing is set for a state that Stop ends, and that is therefore read as it was at the Stop.
	passing bool
}

// marks are what commands saw at the time, and the judge does not keep.
type marks struct {
	full, contended bool
	// atStop lists, while the subject is stopped, the tasks that were in each passing situation.
	atStop map[string][]string
}

func anyAttempt(is func(*rules.Attempt) bool) func(*rules.Task) bool {
	return func(t *rules.Task) bool { return slices.ContainsFunc(t.Attempts, is) }
}

func anyReply(is func(*wire.Reply) bool) func(*rules.Task) bool {
	return anyAttempt(func(a *rules.Attempt) bool { return a.Reply != nil && is(a.Reply) })
}

// Situations lists what require takes.
var Situations = []Situation{
	{
		Name:    "sent",
		Meaning: "a task has reached the endpoint",
		ofTask:  func(t *rules.Task) bool { return len(t.Attempts) > 0 },
	},
	{Name: "throttled", Meaning: "a send has got a ThrottlingException",
		ofTask: anyReply(func(r *wire.Reply) bool { return r.Error == "ThrottlingException" })},
	{
		Name:    "error-reply",
		Meaning: "a send has got an error of any kind",
		ofTask:  anyReply(func(r *wire.Reply) bool { return r.Error != "" }),
	},
	{
		Name:    "retry-after",
		Meaning: "a send has got a Retry-After header",
		ofTask:  anyReply(func(r *wire.Reply) bool { return r.RetryAfter > 0 }),
	},
	{Name: "truncated", Meaning: "a send has got an answer cut at the ceiling",
		ofTask: anyReply(func(r *wire.Reply) bool { return r.StopReason == "max_tokens" })},
	{Name: "usage-unknown", Meaning: "the wait for a send has ended with its usage unknown",
		ofTask: anyAttempt(func(a *rules.Attempt) bool { return !a.Awaited && !a.Known })},
	{Name: "late-reply", Meaning: "a reply has fallen due after the wait for it had ended",
		ofTask: anyAttempt(func(a *rules.Attempt) bool { return a.Late || a.Missed })},
	{Name: "first-text", Meaning: "a send has got some text", ofTask: anyAttempt(func(a *rules.Attempt) bool {
		_, ok := a.FirstToken()
		return ok
	})},
	{Name: "in-flight", Meaning: "a send is being waited for", passing: true, ofTask: (*rules.Task).InFlight},
	{Name: "retry-pending", Meaning: "a task's last send has failed and its caller still waits", passing: true,
		ofTask: func(t *rules.Task) bool {
			return len(t.Attempts) > 0 && t.Waiting > 0 && !t.InFlight() && !t.Last().Succeeded()
		}},
	{Name: "work-waiting", Meaning: "a task has been taken in, and neither sent nor answered", passing: true,
		ofTask: func(t *rules.Task) bool { return len(t.Attempts) == 0 && t.Answer == nil }},
	{
		Name:      "known-model",
		Meaning:   "the charter agrees with what cutoff knows of its models",
		ofCharter: objective.Contradictions,
	},
	{
		Name:      "other-answer",
		Meaning:   "a charter with `task.accept.derived` has a `service.otherAnswer`",
		ofCharter: lacksOtherAnswer,
	},
	{
		Name:    "allocation-limit",
		Meaning: "the charter has `allocation.units` or `allocation.concurrency`",
		ofRun:   (*session).hasLimit,
	},
	{Name: "allocation-full", Meaning: "a task went unsent while the allocation was in use: " +
		"its units if they are limited, and else its slots",
		ofRun: func(s *session) bool { return s.marks.full }},
	{
		Name:    "contended",
		Meaning: "in the latest race, some workers were sent and some were not",
		ofRun:   func(s *session) bool { return s.marks.contended },
	},
}

func lacksOtherAnswer(c *schema.Charter) []verdict.Finding {
	if !c.Task.Accept.Derived || c.Service.OtherAnswer != "" || c.Route.Format().Embeds() {
		return nil
	}
	const message = "nothing shows that what is released follows the answer: " +
		"set service.otherAnswer to a reply from which the application derives something else"
	return []verdict.Finding{{Verdict: verdict.Unverified, Message: message}}
}

func (s *session) hasLimit() bool {
	return s.charter.Allocation.Units != nil || s.charter.Allocation.Concurrency != nil
}

func (s *session) tasksIn(situation *Situation) (ids []string) {
	s.rig.Inspect(func(j *rules.Judge) {
		for _, t := range j.Tasks() {
			if situation.ofTask(t) {
				ids = append(ids, t.ID)
			}
		}
	})
	return ids
}

func (s *session) markStop() {
	s.marks.atStop = map[string][]string{}
	for i := range Situations {
		if situation := &Situations[i]; situation.passing {
			s.marks.atStop[situation.Name] = s.tasksIn(situation)
		}
	}
}

// markTurnedAway counts the arrivals that were not sent, and notes whether the allocation can explain it.
func (s *session) markTurnedAway(arrivals []rig.Arrival) (unsent int) {
	limit := s.charter.Allocation
	s.rig.Inspect(func(j *rules.Judge) {
		for _, a := range arrivals {
			if a.Queued == 0 && len(j.Task(a.ID).Attempts) == 0 {
				unsent++
			}
		}
		b := j.Balance()
		full := limit.Concurrency != nil && b.Awaited >= *limit.Concurrency
		if limit.Units != nil {
			// A subject may reserve more cautiously than it has to, but not wildly so.
			full = b.Used() >= *limit.Units/8 && (!full || b.Used() >= *limit.Units/2)
		}
		s.marks.full = s.marks.full || unsent > 0 && full && !j.Stopped()
	})
	return unsent
}

func (s *session) require(a arguments) error {
	var names []string
	for _, situation := range Situations {
		names = append(names, situation.Name)
	}
	i := slices.Index(names, a.words[0])
	if i < 0 {
		return unknown("situation", a.words[0], names)
	}
	situation := &Situations[i]
	task := ""
	if len(a.words) > 1 {
		task = a.words[1]
		if situation.ofTask == nil {
			return fmt.Errorf("%s is a situation of the whole run, and takes no task", situation.Name)
		}
		if err := s.checkTask(task); err != nil {
			return err
		}
	}
	s.expectations++

	if situation.ofCharter != nil {
		for _, p := range situation.ofCharter(s.charter) {
			s.add(verdict.Finding{Verdict: p.Verdict, Message: p.Message})
		}
		return nil
	}
	var met bool
	if situation.ofRun != nil {
		met = situation.ofRun(s)
	} else if err := s.start(); err != nil {
		return err
	} else {
		ids, stopped := s.marks.atStop[situation.Name]
		if !stopped {
			ids = s.tasksIn(situation)
		}
		met = task == "" && len(ids) > 0 || slices.Contains(ids, task)
	}
	if met {
		return nil
	}
	s.add(verdict.Finding{
		Verdict:  verdict.Unverified,
		Task:     task,
		Waivable: true,
		Message:  "not met: " + situation.Meaning,
	})
	if s.rig == nil {
		// The charter alone rules the situation out, so there is nothing to go on with.
		return errHalt
	}
	return nil
}

// Condition is something that [NAME] or [!NAME] before a command can test.
type Condition struct {
	Name, Meaning string
	holds         func(*session) bool
	needsSubject  bool
}

// Conditions lists them. testscript's own are left out, since they depend on the host.
var Conditions = []Condition{
	{"units", "The charter has `allocation.units`.", func(s *session) bool {
		return s.charter.Allocation.Units != nil
	}, false},
	{"slots", "The charter has `allocation.concurrency`.", func(s *session) bool {
		return s.charter.Allocation.Concurrency != nil
	}, false},
	{"queue", "The charter's `allocation.queue` is above 0.", func(s *session) bool {
		return s.charter.Allocation.Queue > 0
	}, false},
	{"adaptive", "`retry.sdk.mode` is `adaptive`, in which a throttle holds back other tasks too.",
		func(s *session) bool { return s.charter.Retry.SDK.Mode == "adaptive" }, false},
	{"roomy", "`allocation.units` has room for two of the smallest reservations beside one of " +
		"`$BULK`, with some to spare.", func(s *session) bool { return measure(s.charter).roomy }, false},
	{"retries", "The charter lets the subject itself retry.", func(s *session) bool {
		r := s.charter.Retry
		own := r.SDK.Attempts > 1 || r.App.Attempts > 1 || r.Gateway.Attempts > 1
		return r.MaxAttempts > 1 && (own || r.Worker.Attempts > 1 && s.options.Subject.StandsIn())
	}, false},
	{"promises-retry", "The charter itself, and not a default, says that a failed call is sent again, " +
		"and time leaves room for that.", ofCharter(promisesRetry), false},
	{"promises-retry-on-timeout", "The same holds after `retry.attemptTimeout` has passed.",
		ofCharter(promisesRetryAfterTimeout), false},
	{"promises-fallback", "Retries reach `route.fallback`, and time leaves room for them.",
		ofCharter(promisesFallback), false},
	{"timeout", "`retry.attemptTimeout` ends well before the deadline.", ofCharter(timesOut), false},
	{"idle", "`retry.idleTimeout` is short enough for a longer pause to end in time.",
		ofCharter(func(c *schema.Charter) bool { return measure(c).pastIdle() > 0 }), false},
	{"embeds", "The route's model makes embeddings, which have no ceiling, stop reason or text.",
		ofCharter(func(c *schema.Charter) bool { return c.Route.Format().Embeds() }), false},
	{"awkward", "There is an `$AWKWARD_ANSWER`.", ofCharter(func(c *schema.Charter) bool {
		return rig.AwkwardAnswer(c) != ""
	}), false},
	{"streams", "The subject has asked for a stream.", func(s *session) bool { return s.rig.Can().Streams }, true},
	{"varies", "There is an `$OTHER_ANSWER`.", ofCharter(func(c *schema.Charter) bool {
		return rig.OtherAnswer(c) != ""
	}), false},
	{"marked", "The usual answer carries its reply's marker.", ofCharter(rig.MarksAnswers), false},
	{"fallback", "The charter has `route.fallback`.", ofCharter(func(c *schema.Charter) bool {
		return c.Route.Fallback != nil
	}), false},
	{"no-room", "`apart` holds, and even so the allocation had no room to spare for another attempt when the " +
		"latest task was answered.", (*session).hadNoRoom, true},
	{"apart", "The script is being run a second time, since the first run broke no rule and did not pass. " +
		"It can then give each situation a new subject, which earlier ones have not tripped.", (*session).apart, false},
	{"stoppable", "The subject can be stopped.", func(s *session) bool { return s.rig.Can().Stop }, true},
	{"resumable", "The subject can be stopped and resumed.", func(s *session) bool { return s.rig.Can().Resume }, true},
	{"check", "`check=` applies to the subject.", func(s *session) bool { return s.rig.Can().Check }, true},
	{"intake", "The subject is told how long a task has already waited.", func(s *session) bool {
		return s.rig.Can().Intake
	}, true},
}

func ofCharter(holds func(*schema.Charter) bool) func(*session) bool {
	return func(s *session) bool { return holds(s.charter) }
}

func (s *session) apart() bool {
	s.result.Separable = true
	return s.options.Apart
}

func (s *session) hadNoRoom() (full bool) {
	if !s.apart() || len(s.tasks) == 0 {
		return false
	}
	s.rig.Inspect(func(j *rules.Judge) {
		t := j.Task(s.tasks[len(s.tasks)-1])
		full = t.Answer != nil && !t.HadRoom
	})
	return full
}

func findCondition(name string) *Condition {
	if i := slices.Index(conditionNames(), name); i >= 0 {
		return &Conditions[i]
	}
	return nil
}

func conditionNames() (names []string) {
	for _, c := range Conditions {
		names = append(names, c.Name)
	}
	return names
}
