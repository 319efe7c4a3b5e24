package explore

import (
	"slices"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
)

// aiming is one change to a schedule, in the light of how it ran. A charter cannot
// say when a jittered retry or a subject's own timer falls due, but a run shows it.
type aiming struct {
	*generator
	*Schedule
	seen []*rules.Task
	// task is the one that the change is about.
	task *rules.Task
}

// aims lists the changes, the more fruitful twice. Each reports whether it applied.
var aims = []func(*aiming) bool{
	(*aiming).moveReply, (*aiming).moveReply, (*aiming).moveSend, (*aiming).moveCheck, (*aiming).changeReply,
	(*aiming).stopThere, (*aiming).stopThere, (*aiming).redeliver, (*aiming).redeliver, (*aiming).arrive,
	(*aiming).reorder,
}

func (g *generator) next(previous *Schedule, seen []*rules.Task) *Schedule {
	a := aiming{
		generator: g,
		Schedule:  previous.clone(),
		seen: slices.DeleteFunc(slices.Clone(seen), func(t *rules.Task) bool {
			return previous.intake(t.ID) == nil || t.ID == healthyName
		}),
	}
	const tries = 50
	for i := 0; i < tries && len(a.seen) > 0; i++ {
		a.task = oneOf(g, a.seen...)
		if oneOf(g, aims...)(&a) {
			a.tidy()
			return a.Schedule
		}
	}
	return g.first()
}

// moment is an instant of a task's life, and the stages at which it can be deferred then.
type moment struct {
	at     time.Duration
	stages []string
}

var (
	sending  = []string{"send", "send", "attempt"}
	replying = []string{"reply", "reply", "failure"}
)

// moment picks an instant at which something happened to a task or fell due, or one between two such.
func (a *aiming) moment(t *rules.Task) moment {
	moments := []moment{{at: t.AnsweredAt}, {at: oneOf(a.generator, t.Intake+a.gate, t.Cutoff, t.Cutoff+a.Linger)}}
	for i, attempt := range t.Attempts {
		ended := min(attempt.At+a.patience, t.Cutoff)
		if attempt.Reply != nil {
			moments = append(moments, moment{attempt.RepliedAt, replying})
			ended = min(ended, attempt.RepliedAt)
		}
		if at, ok := attempt.FirstToken(); ok && attempt.Request.Streams() {
			moments = append(moments, moment{at, replying})
		}
		following := t.AnsweredAt
		if i+1 < len(t.Attempts) {
			following = t.Attempts[i+1].At
		}
		moments = append(moments, moment{attempt.At, sending},
			moment{at: oneOf(a.generator, ended, (attempt.At+ended)/2, (ended+following)/2)})
		if a.Window > 0 {
			moments = append(moments, moment{at: attempt.At + a.Window})
		}
	}
	m := oneOf(a.generator, moments...)
	if a.Tolerance > 0 {
		m.at = m.at.Round(max(a.Tolerance/5, time.Millisecond))
	}
	return m
}

// land picks an instant for an action, and may defer the task so that the action comes first.
func (a *aiming) land() time.Duration {
	m := a.moment(a.task)
	if m.stages != nil && a.reorders && a.chance(0.5) {
		a.addDeferral(a.Schedule, a.task.ID, m.stages...)
		return m.at
	}
	return a.near(m.at)
}

// replyTo finds the reply to one of the task's sends, and adds it if it is the next to be scripted.
func (a *aiming) replyTo(number int) *reply {
	for i := range a.Replies {
		if a.Replies[i].Task == a.task.ID {
			number--
			if number == 0 {
				return &a.Replies[i]
			}
		}
	}
	if number > 1 {
		return nil
	}
	a.Replies = append(a.Replies, a.reply(a.task.ID))
	return &a.Replies[len(a.Replies)-1]
}

func (a *aiming) attempt() *rules.Attempt {
	if len(a.task.Attempts) == 0 {
		return nil
	}
	return oneOf(a.generator, a.task.Attempts...)
}

// moveReply lands a reply on the gate, the timeout, the cutoff, the end of linger or another event.
func (a *aiming) moveReply() bool {
	attempt := a.attempt()
	if attempt == nil {
		return false
	}
	t := a.task
	until := min(attempt.At+a.patience, t.Cutoff)
	target := oneOf(a.generator, t.Intake+a.gate, until, until, t.Cutoff, until+a.Linger,
		a.moment(oneOf(a.generator, a.seen...)).at)
	if len(a.Actions) > 1 && a.chance(0.2) {
		target = oneOf(a.generator, a.Actions...).At
	}
	r := a.replyTo(attempt.Number)
	if r == nil || target < attempt.At {
		return false
	}
	if a.can.Streams && r.Kind == bedrock.KindOK && !r.Shape.NoText && a.chance(0.3) {
		r.Shape.FirstToken = new(a.near(target - attempt.At))
		r.After = max(r.After, *r.Shape.FirstToken+r.Shape.Pause)
		return true
	}
	r.After = a.near(target - attempt.At)
	if r.Kind == bedrock.KindSilence || a.chance(0.3) {
		*r = reply{Task: r.Task, Kind: bedrock.KindOK, After: r.After}
	}
	return true
}

// moveSend delays what comes before a send, so that the send falls due at the gate or at another event.
func (a *aiming) moveSend() bool {
	attempt := a.attempt()
	if attempt == nil {
		return false
	}
	gate := a.task.Intake + a.gate
	shift := a.near(oneOf(a.generator, gate, gate, a.moment(oneOf(a.generator, a.seen...)).at)) - attempt.At
	if attempt.Number > 1 {
		if r := a.replyTo(attempt.Number - 1); r != nil && r.Kind != bedrock.KindSilence && r.After+shift >= 0 &&
			r.After+shift < a.patience {
			r.After += shift
			return true
		}
	}
	first := a.intake(a.task.ID)
	if !a.can.Intake || first.Queued+shift < 0 {
		return false
	}
	first.Queued += shift
	return true
}

// moveCheck makes the content check end at the cutoff, or at another event.
func (a *aiming) moveCheck() bool {
	n := len(a.task.Attempts)
	if !a.can.Check || n == 0 {
		return false
	}
	last := a.task.Attempts[n-1]
	target := oneOf(a.generator, a.task.Cutoff, a.task.Cutoff, a.task.Cutoff+a.Linger,
		oneOf(a.generator, a.Actions...).At)
	if last.Reply == nil || last.Reply.Error != "" || target <= last.RepliedAt {
		return false
	}
	a.intake(a.task.ID).Check = a.near(target - last.RepliedAt)
	return true
}

func (a *aiming) changeReply() bool {
	if attempt := a.attempt(); attempt != nil {
		if r := a.replyTo(attempt.Number); r != nil {
			*r = a.reply(r.Task)
			return true
		}
	}
	return false
}

// stopThere mostly moves an earlier Stop, which would leave little for a later one to meet.
func (a *aiming) stopThere() bool {
	if !a.can.Stop {
		return false
	}
	if a.chance(0.8) {
		a.Actions = slices.DeleteFunc(a.Actions, func(x action) bool { return x.Verb != submit })
	}
	a.addStop(a.Schedule, a.land())
	return true
}

func (a *aiming) redeliver() bool {
	if !a.redelivers {
		return false
	}
	again := *a.intake(a.task.ID)
	again.At = max(a.land(), again.At)
	again.Queued = 0
	if i := slices.IndexFunc(a.Actions, func(x action) bool {
		return x.Verb == resume && x.At > a.task.Intake
	}); i >= 0 && a.chance(0.5) {
		again.At = a.Actions[i].At
	}
	a.Actions = append(a.Actions, again)
	return true
}

// arrive brings a new task whose intake, gate or cutoff meets an event of another's.
func (a *aiming) arrive() bool {
	at := a.land() - oneOf(a.generator, 0, 0, 0, a.gate, a.patience)
	a.addTask(a.Schedule, max(at, 0))
	return true
}

func (a *aiming) reorder() bool {
	if len(a.Actions) > 1 {
		a.addDeferral(a.Schedule, oneOf(a.generator, a.task.ID, a.task.ID, bedrock.AnyTask))
	}
	return a.reorders && len(a.Actions) > 1
}
