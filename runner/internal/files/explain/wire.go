package explain

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

type observation struct {
	*wire.Event
	line int
}

func fromWire(run logs.Run, id string, terms *rules.Terms, examples *[]string) ([]*Story, error) {
	file, err := os.Open(run.Wire)
	if err != nil {
		return nil, err
	}
	var seen []observation
	found := false
	header, err := wire.Read(run.Wire, file, func(e *wire.Event, line int) error {
		if e.Kind == wire.Intake {
			addExample(examples, e.Task)
			found = found || e.Task == id
		}
		if e.Task == id || e.Kind == wire.Stopping || e.Kind == wire.Stop || e.Kind == wire.Resume {
			seen = append(seen, observation{e, line})
		}
		return nil
	})
	err = errors.Join(err, file.Close())
	if err != nil || !found {
		return nil, err
	}

	s := &Story{Run: run.Name, From: "wire", Files: []string{run.Wire}, Simulated: true, Attempts: []Attempt{}}
	switch {
	case header.Terms != nil:
		own, err := rules.TermsOf(header)
		if err != nil {
			return nil, fmt.Errorf("%s:1: %w", run.Wire, err)
		}
		terms = &own
	case terms != nil:
		s.note("the terms are the given charter's: if the script changed them with set, give the same with --set")
	default:
		s.note("this log does not hold the deadline: name the charter with -c for the arithmetic and the disposition")
	}
	w := wireTeller{story: s, terms: terms}
	w.tellAll(id, seen)
	return []*Story{s}, nil
}

// wireTeller words what the inert Bedrock saw. With terms, the rules say what it meant.
type wireTeller struct {
	story *Story
	terms *rules.Terms
	task  *rules.Task
	// notBefore is the end of the longest delay that was asked for, from intake.
	intake, notBefore time.Duration
}

func (w *wireTeller) tellAll(id string, seen []observation) {
	s := w.story
	var judge *rules.Judge
	if w.terms != nil {
		judge = rules.New(*w.terms, nil)
		s.Deadline = w.terms.Deadline
	}
	for _, o := range seen {
		if o.Kind == wire.Intake {
			w.intake = o.At
			break
		}
	}
	// Of the Stops before intake, only one that is still in force matters, and none after the last event.
	stops := 0
	own := 0
	for _, o := range seen {
		if judge != nil {
			judge.Observe(o.Event)
			w.task = judge.Task(id)
		}
		step := Step{Elapsed: o.At - w.intake, Kind: string(o.Kind), File: s.Files[0], Line: o.line}
		w.tell(o.Event, &step)
		if step.Text != "" {
			s.Steps = append(s.Steps, step)
		}
		if o.Task == id {
			own = len(s.Steps)
		} else if o.Kind == wire.Resume && own == 0 {
			stops = len(s.Steps)
		}
	}
	s.Steps = s.Steps[stops:own]

	if w.task != nil {
		s.Disposition, s.Reason = w.task.Disposition()
	}
	if !s.Released {
		s.Decision = decide(s.Disposition, s.Reason)
	}
	s.Disposition = cmp.Or(s.Disposition, unknown)
}

func (w *wireTeller) tell(e *wire.Event, step *Step) {
	switch e.Kind {
	case wire.Intake:
		step.Text = "intake"
	case wire.Deliver:
		step.Text = "the subject is given the task" + text.When(e.Number > 1, " again")
	case wire.Sent:
		step.Attempt = e.Number
		step.Text = w.send(e)
		step.Gate = w.gate(step.Elapsed, 0)
	case wire.Replied:
		step.Attempt = e.Number
		step.Text = w.reply(e)
	case wire.Token:
		step.Attempt = e.Number
		step.Text = fmt.Sprintf("attempt %d gets its first text", e.Number)
	case wire.Shown:
		step.Text = "text goes to the caller" + text.When(w.task != nil && w.task.MissedFirstToken(), ", late for task.firstToken")
	case wire.HangUp:
		step.Attempt = e.Number
		step.Text = fmt.Sprintf("the client hangs up on attempt %d", e.Number)
	case wire.Answered:
		w.answer(e.Answer, step)
	case wire.Foreign, wire.Unmodelled:
		step.Text = "the subject calls " + text.Quoted(e.Request.Operation)
	case wire.Stop:
		step.Text = "Stop"
	case wire.Resume:
		step.Text = "the guard is resumed"
	}
}

func (w *wireTeller) gate(elapsed, wait time.Duration) *Gate {
	if w.terms == nil {
		return nil
	}
	return newGate(w.terms.Deadline, elapsed, wait, w.terms.Reserve)
}

func (w *wireTeller) send(e *wire.Event) string {
	r := e.Request
	a := Attempt{Number: e.Number, Elapsed: e.At - w.intake, MaxTokens: r.MaxTokens, Usage: unknown}
	judged := ""
	if w.task != nil {
		last := w.task.Last()
		a.Layer = last.Layer
		a.Reserved = last.Units
		judged = fmt.Sprintf(" (%s)", a.Layer)
	}
	w.story.Attempts = append(w.story.Attempts, a)
	return fmt.Sprintf("attempt %d arrives%s for %s: %d input tokens, ceiling %d%s%s",
		e.Number, judged, text.Quoted(r.Model), r.Input, r.MaxTokens,
		text.When(r.NoCeiling, " (assumed, since none was sent)"), text.When(a.Reserved > 0,
			fmt.Sprintf(", reserves %d units", a.Reserved)))
}

func (w *wireTeller) reply(e *wire.Event) string {
	r := e.Reply
	words := outcome(r.Status, r.Error, r.StopReason, r.RetryAfter) +
		text.When(r.Cause != "", "; cause: "+text.Quoted(r.Cause))
	words += pace(r.FirstToken, r.LongestGap)
	if u := r.Usage; u != nil {
		words += "; " + tokens(u.Input, u.Output, u.CacheRead, u.CacheWrite)
	}
	if r.Unheard {
		return fmt.Sprintf("the service ends attempt %d unheard, with %s", e.Number, words)
	}
	if r.RetryAfter > 0 {
		w.notBefore = max(w.notBefore, e.At-w.intake+r.RetryAfter)
	}
	late := false
	if i := e.Number - 1; i >= 0 && i < len(w.story.Attempts) {
		a := &w.story.Attempts[i]
		late = w.task != nil && i < len(w.task.Attempts) && w.task.Attempts[i].Late
		a.Replied = true
		a.Late = late
		a.Error = r.Error
		a.StopReason = r.StopReason
		if r.Usage != nil {
			a.Usage = r.Usage
		}
	}
	return fmt.Sprintf("attempt %d gets %s%s%s",
		e.Number, text.When(late, "a late reply, "), words, text.When(r.BadContent, "; it fails the content rule"))
}

func (w *wireTeller) answer(a *wire.Answer, step *Step) {
	if s := w.story; a.Released {
		step.Text = "the caller is answered with a result" + text.When(a.Flaw != "", " that fails the content rule")
		decision := "released at " + seconds(step.Elapsed)
		if w.terms != nil {
			decision = "released at " + beforeCutoff(step.Elapsed, w.terms.Deadline)
		}
		if s.Released {
			decision = s.Decision + "; and again " + decision
		}
		s.Released = true
		s.Decision = decision
		return
	}
	step.Text = "the caller is answered with no result" + text.When(a.Degraded, " but a degraded answer") +
		text.When(a.Reason != "", "; the subject's reason: "+text.Quoted(a.Reason)) + text.When(a.RetryQuota,
		"; the SDK's own retry bucket refused a retry")
	// The wire does not show the backoff that a subject had in mind, so an open gate proves nothing.
	if g := w.gate(step.Elapsed, max(w.notBefore-step.Elapsed, 0)); g != nil && !g.Open {
		step.Gate = g
	}
}
