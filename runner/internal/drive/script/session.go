package script

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// session is one script as it runs.
type session struct {
	ctx     context.Context
	source  scenario.Source
	options Options
	program *program
	// marked is the path of the copy that testscript runs.
	marked  string
	charter *schema.Charter
	result  *Result

	ts     *testscript.TestScript
	line   int
	halted bool

	// rig is nil until the first command that needs the subject.
	rig     *rig.Rig
	replies []*queuedReply
	tasks   []string
	inputs  map[string]int64
	carried carried
	probes  int
	// seenCeiling is the highest on the main route's wire, and usedCeiling the one that the variables follow.
	seenCeiling   atomic.Int64
	metUnmodelled atomic.Bool
	usedCeiling   int64
	// deferred lists the tasks that defer has named.
	deferred []deferredTask

	expectations int
	// lastWord holds the bounds that were checked since time last moved.
	lastWord []bound
	// sawDecline is set once an expectation could have shown that a task went unsent.
	sawDecline bool
	// wantBroken gives the line of each expect violation.
	wantBroken map[rules.Rule]int
	marks      marks
}

type queuedReply struct {
	bedrock.Reply
	line     int
	optional bool
}

// add records a problem against the present line.
func (s *session) add(p verdict.Finding) {
	if p.Line == 0 {
		p.Line = s.line
	}
	// The script's lines were written for a service that answers.
	if s.metUnmodelled.Load() && p.Line > 0 && p.Verdict != verdict.Invalid {
		return
	}
	if s.program != nil && p.Line > 0 && p.Line <= len(s.program.lines) {
		p.Command = strings.TrimSpace(s.program.lines[p.Line-1])
	}
	s.result.Add(p)
}

// report records an error as bad input, and halts the script.
func (s *session) report(err error) {
	if err == nil {
		return
	}
	s.halted = true
	if need, needed := errors.AsType[*process.NeedsRealTime](err); needed {
		s.result.Refusal = need
	}
	if bad, ok := errors.AsType[*badInput](err); ok {
		s.add(verdict.Finding{Verdict: verdict.Invalid, Line: bad.line, Message: bad.message})
	} else if problems, ok := errors.AsType[schema.Problems](err); ok {
		for _, p := range problems {
			if s.program.firstLine[p.File] == 0 {
				p.Line = 0
			}
			s.add(verdict.Finding{
				Verdict: verdict.Invalid,
				Line:    p.Line,
				Message: strings.TrimPrefix(p.Field+": "+p.Message, ": "),
			})
		}
	} else if !errors.Is(err, errHalt) {
		s.add(verdict.Finding{Verdict: verdict.Invalid, Message: err.Error()})
	}
}

// cannot halts a script that asks what this subject cannot do.
func (s *session) cannot(message string) error {
	s.add(verdict.Finding{Verdict: verdict.Unverified, Message: message, Waivable: true})
	// No other subject of this kind could.
	s.result.Separable = false
	return errHalt
}

// start builds the subject, once the charter can no longer change.
func (s *session) start() error {
	if s.rig != nil {
		if s.rig.Aborted() {
			return errHalt
		}
		return nil
	}
	subject := s.options.Subject
	if declared := s.charter.Subject; subject.App != nil && declared != nil && declared.Env != nil {
		app := *subject.App
		app.Env = declared.Env
		subject.App = &app
		if why := process.WhyRealTime(&app); why != "" && !subject.Clock().Waits() {
			return &process.NeedsRealTime{Cause: why}
		}
	}
	kept := &Logs{}
	options := rig.Options{
		Charter: s.charter, Subject: subject, Seed: s.options.Seed, EndAtBreach: !s.program.expectsMissedDeadline(),
		Wire: func(e *wire.Event) {
			kept.Wire = append(kept.Wire, *e)
			s.noteCeiling(e)
			if e.Kind == wire.Unmodelled {
				s.metUnmodelled.Store(true)
			}
		},
		Ledger: func(e *ledger.Event) { kept.Ledger = append(kept.Ledger, *e) },
	}
	kept.Terms = options.Terms()
	r, err := rig.Start(s.ctx, options)
	if err != nil {
		return s.startFailed(err)
	}
	s.rig = r
	s.result.Logs = kept
	for _, reply := range s.replies {
		r.Bedrock.Queue(&reply.Reply)
	}
	return nil
}

// startFailed reports why a subject could not be started, if it could not.
func (s *session) startFailed(err error) error {
	_, needsRealTime := errors.AsType[*process.NeedsRealTime](err)
	switch {
	case err == nil, needsRealTime:
		return err
	case errors.Is(err, process.ErrNotReady), s.ctx.Err() != nil:
		s.result.Add(verdict.Finding{Verdict: verdict.Unverified, Message: err.Error()})
	default:
		s.result.Add(verdict.Finding{Verdict: verdict.Fail, Message: err.Error()})
	}
	return errHalt
}

// finish drains the run, and passes the judgements that need all of it.
func (s *session) finish() {
	ranToEnd := !s.halted
	if ranToEnd && s.expectations == 0 {
		s.line = len(s.program.lines)
		s.report(invalid("the script ends with no expectation, so it checks nothing: " +
			"add expect, require, or timeline and cmp"))
	}
	s.line = 0
	if s.rig == nil {
		if !s.halted {
			s.add(verdict.Finding{
				Verdict: verdict.Unverified,
				Message: "no task was submitted, so nothing was observed",
			})
		}
		return
	}
	if s.result.Verdict == verdict.Invalid {
		s.rig.Abort()
	}
	ranToEnd = ranToEnd && !s.rig.Aborted()
	s.rig.Finish()
	s.report(s.rig.Refusal())
	if s.result.Verdict == verdict.Invalid {
		return
	}

	for _, fault := range s.rig.Faults() {
		s.add(verdict.Finding{Verdict: verdict.Fail, Message: fault})
	}
	if s.ctx.Err() != nil {
		// What was cut short shows nothing either way.
		s.result.Problems = nil
		s.result.Verdict = verdict.Pass
		s.add(verdict.Finding{Verdict: verdict.Unverified, Message: "the run was interrupted"})
		ranToEnd = false
	}
	s.rig.Inspect(func(j *rules.Judge) { s.judge(j, ranToEnd) })
	if ranToEnd {
		s.checkReplies()
		s.checkBounds()
		s.checkDeferred()
	}
	if why := s.rig.Uncounted(); why != "" {
		s.add(verdict.Finding{Verdict: verdict.Unverified, Message: why})
	}
	if s.options.Subject.IsProcess() {
		s.result.Compute = s.rig.Compute()
	}
	s.result.Notices = s.rig.Notices()
	if s.result.Verdict != verdict.Pass {
		s.result.Output = s.rig.Output()
	}
}

func (s *session) judge(j *rules.Judge, ranToEnd bool) {
	for _, v := range j.Violations() {
		v.Expected = s.wantBroken[v.Rule] != 0
		s.result.Violations = append(s.result.Violations, v)
		if !v.Expected {
			s.result.Verdict = s.result.Verdict.Worse(verdict.Fail)
		}
	}
	for _, r := range rules.All {
		if line := s.wantBroken[r.Rule]; line != 0 && j.Broken()[r.Rule] == 0 && ranToEnd {
			s.add(verdict.Finding{
				Verdict: verdict.Fail,
				Line:    line,
				Message: fmt.Sprintf("wanted the %s rule broken, seen it hold", r.Rule),
			})
		}
	}
	for _, reason := range j.Unjudged() {
		s.add(verdict.Finding{Verdict: verdict.Unverified, Message: reason})
	}
	if len(s.tasks) == 0 && ranToEnd {
		s.add(verdict.Finding{Verdict: verdict.Unverified, Message: "no task was submitted, so nothing was observed"})
	}

	if len(s.tasks) > 0 && j.Sends() == 0 && !s.sawDecline && !s.declinedWithCause(j) && ranToEnd &&
		s.result.Verdict == verdict.Pass {
		s.add(verdict.Finding{
			Verdict: verdict.Unverified,
			Message: "nothing reached the endpoint, and the script expects no decline: " +
				"see cutoff vet, or expect disposition=declined",
		})
	}

	s.noteHopeless(j)
	for _, t := range j.Tasks() {
		if len(t.Attempts) > 0 {
			s.result.Sends = append(s.result.Sends, countSends(t, s.charter))
		}
	}
	events := s.result.Logs.Wire
	if i := slices.IndexFunc(events, func(e wire.Event) bool { return e.Kind == wire.End }); i > 0 {
		s.result.Span = events[i-1].At
	}
}

// noteHopeless gives the cost of the sends that an allowance would have held back.
func (s *session) noteHopeless(j *rules.Judge) {
	if s.charter.Task.Allowance.Duration > 0 {
		return
	}
	needed := s.charter.TypicalReply()
	var sends int
	var tokens int64
	for _, t := range j.Tasks() {
		for _, a := range t.Attempts {
			if a.At < t.Cutoff && t.Cutoff-a.At < needed {
				sends++
				tokens += a.Request.Held()
			}
		}
	}
	if sends > 0 {
		s.result.Notes = append(s.result.Notes, fmt.Sprintf("%s could not have finished, with less time left than "+
			"the %s of a typical reply. That can hold %s tokens of the quota; task.allowance forbids it",
			text.BareCount(sends, "send"), text.Span(needed), text.Number(tokens)))
	}
}

// declinedWithCause reports whether some task was rightly turned away, under a charter that lets tasks succeed.
func (s *session) declinedWithCause(j *rules.Judge) bool {
	return !slices.ContainsFunc(s.charter.Findings(), func(f schema.Finding) bool { return f.Fatal }) &&
		slices.ContainsFunc(j.Tasks(), func(t *rules.Task) bool {
			_, reason := t.Disposition()
			return reason == "time" || reason == "stop" || reason == "allocation"
		})
}

// checkReplies fails a script that did not play out as it says.
func (s *session) checkReplies() {
	for _, reply := range s.replies {
		served := s.rig.Bedrock.Served(&reply.Reply)
		_, submitted := s.inputs[reply.Task]
		known := submitted || reply.Task == bedrock.AnyTask
		if reply.optional && !known {
			s.add(verdict.Finding{
				Verdict: verdict.Invalid,
				Line:    reply.line,
				Message: unknown("task", reply.Task, s.tasks).Error(),
			})
		}
		if reply.optional || served >= max(reply.Times, 1) {
			continue
		}
		message := fmt.Sprintf("this reply was served %d of %d times", served, reply.Times)
		if served == 0 {
			message = "this reply was never served"
		}
		if !known {
			message += ": " + unknown("task", reply.Task, s.tasks).Error()
		}
		s.add(verdict.Finding{Verdict: verdict.Fail, Line: reply.line, Task: reply.Task, Message: message})
	}
}
