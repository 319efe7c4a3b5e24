package script

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime/types"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const (
	stillWaiting absent = "nothing yet: the caller has not been answered"
	noReply      absent = "nothing: no reply has come"
)

func list(values []string) string { return "`" + strings.Join(values, "`, `") + "`" }

var taskKeys = []key[*rules.Task]{
	{"disposition", "One of " + list(rules.Dispositions) + ".", oneOf("disposition", rules.Dispositions...),
		func(t *rules.Task) any {
			if disposition, _ := t.Disposition(); disposition != "" {
				return disposition
			}
			return stillWaiting
		}},
	{"reason", "One of " + list(rules.Reasons) + ". `UNKNOWN` if the subject gave none and the wire does not show it.",
		oneOf("reason", rules.Reasons...), func(t *rules.Task) any {
			switch disposition, reason := t.Disposition(); {
			case disposition == "":
				return stillWaiting
			case disposition == "accepted":
				return absent("no reason: the task was accepted")
			case reason == "":
				return unknownValue
			default:
				return reason
			}
		}},
	{"attempts", "Sends, from all layers.", count, func(t *rules.Task) any { return int64(len(t.Attempts)) }},
	{"elapsed", "From intake until the caller was answered.", duration, func(t *rules.Task) any {
		if t.Answer == nil {
			return stillWaiting
		}
		return t.AnsweredAt - t.Intake
	}},
	{"firstToken", "From intake until the caller had the first text. With no stream to it, that is the release.", duration,
		func(t *rules.Task) any {
			if at, ok := t.FirstText(); ok {
				return at - t.Intake
			}
			return absent("nothing: no text has gone to the caller")
		}},
	{"releases", "Results handed to a caller.", count, func(t *rules.Task) any { return int64(t.Releases) }},
	{"errors", "The errors' kinds in order, with commas between, or `none`.", errorKinds, func(t *rules.Task) any {
		return cmp.Or(strings.Join(t.Errors(), ","), none)
	}},
	{"text", "The released text.", anyText, func(t *rules.Task) any {
		if t.Releases == 0 {
			return absent("nothing: no text was released")
		}
		return releasedText(t.ID)
	}},
	{"repeats", "The first other task that released the same text, or `none`.", taskOrNone,
		func(t *rules.Task) any { return sameText(t.ID) }},
}

func taskOrNone(s *session, id string) (any, error) {
	if id == none {
		return none, nil
	}
	return id, s.checkTask(id)
}

// sameText stands for the task whose released text this one repeats.
type sameText string

// repeated passes over a text that is no reply's, which the rules report.
func (s *session) repeated(id string) string {
	var released []string
	s.rig.Inspect(func(j *rules.Judge) {
		for _, t := range j.Tasks() {
			if t.Releases > 0 && !t.Answer.Untraced {
				released = append(released, t.ID)
			}
		}
	})
	if !slices.Contains(released, id) {
		return none
	}
	for _, other := range released {
		if other != id && s.rig.Said(other) == s.rig.Said(id) {
			return other
		}
	}
	return none
}

func errorKinds(_ *session, text string) (any, error) {
	if text == "" || text == none {
		return none, nil
	}
	for kind := range strings.SplitSeq(text, ",") {
		if err := checkErrorKind(kind, wire.Incomplete); err != nil {
			return nil, err
		}
	}
	return text, nil
}

func stopReason(s *session, text string) (any, error) {
	known := []string{none}
	for _, reason := range types.StopReason("").Values() {
		known = append(known, string(reason))
	}
	for _, reply := range s.replies {
		if reply.StopReason != "" {
			known = append(known, reply.StopReason)
		}
	}
	return oneOf("stop reason", known...)(s, text)
}

// ofReply reads a field of an attempt's reply, in which empty is "none".
func ofReply(field func(*wire.Reply) string) func(*rules.Attempt) any {
	return func(a *rules.Attempt) any {
		if a.Reply == nil {
			return noReply
		}
		return cmp.Or(field(a.Reply), none)
	}
}

var causes = []string{
	string(wire.CauseScripted), string(wire.CauseInvalid), string(wire.CauseTPM),
	string(wire.CauseNeighbour), string(wire.CauseRPM), string(wire.CauseDaily), none,
}

var operations = []string{"Converse", wire.ConverseStream, wire.InvokeModel, wire.InvokeStream}

var attemptKeys = []key[*rules.Attempt]{
	{"at", "When it was sent, on the script's clock.", duration, func(a *rules.Attempt) any { return a.At }},
	{"layer", "One of " + list(rules.Layers) + ".", oneOf("layer", rules.Layers...),
		func(a *rules.Attempt) any { return a.Layer }},
	{"route", "`main` or `fallback`.", oneOf("route", wire.MainRoute, wire.FallbackRoute),
		func(a *rules.Attempt) any { return a.Route.Name }},
	{"operation", "One of " + list(operations) + ".", oneOf("operation", operations...),
		func(a *rules.Attempt) any { return cmp.Or(a.Request.Operation, operations[0]) }},
	{"error", "The error's kind, or `none`. A stream that ended early or torn has `incomplete`.", errorKinds, ofReply(func(r *wire.Reply) string { return r.Error })},
	{"cause", "Why the service gave that error: " + list(causes) + ".", oneOf("cause", causes...),
		ofReply(func(r *wire.Reply) string { return string(r.Cause) })},
	{"stopReason", "The reply's stop reason, or `none` for an error.", stopReason,
		ofReply(func(r *wire.Reply) string { return r.StopReason })},
	{"usage", "Quota units consumed, or `UNKNOWN`.", count, func(a *rules.Attempt) any {
		if !a.Known {
			return unknownValue
		}
		return a.Units
	}},
	{"late", "`true` if the reply came after the wait for it had ended.", oneOf("truth value", "true", "false"),
		func(a *rules.Attempt) any {
			if a.Reply == nil {
				return noReply
			}
			return strconv.FormatBool(a.Late)
		}},
	{"maxTokens", "The ceiling on the wire.", count, func(a *rules.Attempt) any {
		if a.Request.NoCeiling {
			return absent("nothing: the request has no ceiling")
		}
		return a.Request.MaxTokens
	}},
}

// counter is a key into a map of counts.
func counter[N int | int64](name, meaning string) key[map[string]N] {
	return key[map[string]N]{name, meaning, count, func(counts map[string]N) any { return int64(counts[name]) }}
}

var totalKeys = func() []key[map[string]int] {
	keys := []key[map[string]int]{
		counter[int]("tasks", "Tasks taken in. A redelivery is not another."),
		counter[int]("attempted", "Tasks that were sent."),
		counter[int]("attempts", "Sends."),
		counter[int]("releases", "Results handed to callers."),
		counter[int]("degraded", "Tasks that ended with a declared fallback answer. They also have a disposition."),
		counter[int]("pending", "Tasks with no disposition yet."),
	}
	for _, disposition := range rules.Dispositions {
		keys = append(keys, counter[int](disposition, "Tasks with this disposition."))
	}
	return keys
}()

var allocationKeys = []key[map[string]int64]{
	counter[int64]("reserved", "Held for attempts that are being waited for."),
	counter[int64]("unknown", "Held for attempts whose usage never came."),
	counter[int64]("spent", "Known usage."),
	{"free", "`allocation.units` less those three. It may be negative.", signed, func(units map[string]int64) any {
		if free, limited := units["free"]; limited {
			return free
		}
		return absent("nothing: the charter has no limit on units")
	}},
}

var guardKeys = []key[map[string]int]{
	counter[int]("before", "Sends at the Stop."),
	counter[int]("after", "Sends now."),
	counter[int]("inflight", "Sends with an open connection and no reply, at the Stop."),
}

func totals(j *rules.Judge) map[string]int {
	counts := map[string]int{}
	for _, k := range totalKeys {
		counts[k.name] = 0
	}
	counts["attempts"] = j.Sends()
	for _, t := range j.Tasks() {
		disposition, _ := t.Disposition()
		counts[cmp.Or(disposition, "pending")]++
		counts["tasks"]++
		counts["attempted"] += min(len(t.Attempts), 1)
		counts["releases"] += t.Releases
		if t.Answer != nil && t.Answer.Degraded {
			counts["degraded"]++
		}
	}
	return counts
}

func (s *session) allocation(j *rules.Judge) map[string]int64 {
	b := j.Balance()
	units := map[string]int64{"reserved": b.Reserved, "unknown": b.Unknown, "spent": b.Spent}
	if limit := s.charter.Allocation.Units; limit != nil {
		units["free"] = *limit - b.Used()
	}
	return units
}

func guard(j *rules.Judge) (map[string]int, absent) {
	if g := j.Guard(); g != nil {
		return map[string]int{"before": g.Before, "after": g.After, "inflight": g.InFlight}, ""
	}
	return nil, "nothing: there has been no Stop"
}

func (s *session) checkTask(id string) error {
	if _, submitted := s.inputs[id]; !submitted {
		return unknown("task", id, s.tasks)
	}
	return nil
}

func (s *session) expectTask(a arguments) error {
	id := a.words[0]
	if err := s.checkTask(id); err != nil {
		return err
	}
	return expect(s, id, taskKeys, a.words[1:], func(j *rules.Judge) (*rules.Task, absent) { return j.Task(id), "" })
}

func (s *session) expectAttempt(a arguments) error {
	dot := strings.LastIndexByte(a.words[0], '.')
	number, err := strconv.Atoi(a.words[0][dot+1:])
	if dot < 0 || err != nil || number < 1 {
		return fmt.Errorf("want an attempt such as t1.2, not %q", a.words[0])
	}
	id := a.words[0][:dot]
	if err := s.checkTask(id); err != nil {
		return err
	}
	return expect(s, id, attemptKeys, a.words[1:], func(j *rules.Judge) (*rules.Attempt, absent) {
		attempts := j.Task(id).Attempts
		if number > len(attempts) {
			return nil, absent(fmt.Sprintf("no such attempt: the task has %d", len(attempts)))
		}
		return attempts[number-1], ""
	})
}

func (s *session) expectTotal(a arguments) error {
	return expect(s, "", totalKeys, a.words, func(j *rules.Judge) (map[string]int, absent) { return totals(j), "" })
}

func (s *session) expectAllocation(a arguments) error {
	return expect(s, "", allocationKeys, a.words, func(j *rules.Judge) (map[string]int64, absent) {
		return s.allocation(j), ""
	})
}

func (s *session) expectGuard(a arguments) error { return expect(s, "", guardKeys, a.words, guard) }

func (s *session) expectViolation(a arguments) error {
	var names []string
	for _, r := range rules.All {
		names = append(names, string(r.Rule))
	}
	if !slices.Contains(names, a.words[0]) {
		return unknown("rule", a.words[0], names)
	}
	if s.wantBroken == nil {
		s.wantBroken = map[rules.Rule]int{}
	}
	s.wantBroken[rules.Rule(a.words[0])] = s.line
	s.expectations++
	return nil
}

func (s *session) expectOutcome(a arguments) error {
	name := a.words[0]
	source, ok := s.program.file(name)
	if !ok {
		return unknown("archive file", name, slices.Sorted(maps.Keys(s.program.firstLine)))
	}
	if err := s.start(); err != nil {
		return err
	}
	s.expectations++
	s.sawDecline = s.sawDecline || bytes.Contains(source, []byte("declined"))
	mismatches, err := schema.CheckOutcome(name, source, s.outcome())
	for _, m := range mismatches {
		p := verdict.Finding{
			Verdict: verdict.Fail,
			Line:    m.Line,
			Message: fmt.Sprintf("%s: wanted %s, seen %s", m.Field, m.Want, m.Seen),
		}
		if path := strings.Split(m.Field, "."); len(path) > 1 && path[0] == "tasks" {
			p.Task = strings.Trim(path[1], `"`)
		}
		s.add(p)
	}
	return err
}

func (s *session) outcome() schema.Outcome {
	outcome := schema.Outcome{Tasks: map[string]schema.TaskOutcome{}}
	s.rig.Inspect(func(j *rules.Judge) {
		outcome.Total = totals(j)
		outcome.Allocation = s.allocation(j)
		outcome.Guard, _ = guard(j)
		for _, t := range j.Tasks() {
			seen := schema.TaskOutcome{Attempts: len(t.Attempts), Releases: t.Releases, Errors: t.Errors()}
			seen.Disposition, seen.Reason = t.Disposition()
			if t.Answer != nil {
				elapsed := t.AnsweredAt - t.Intake
				seen.Elapsed = &schema.Duration{Duration: elapsed}
				seen.ElapsedMs = new(float64(elapsed) / float64(time.Millisecond))
			}
			outcome.Tasks[t.ID] = seen
		}
	})
	for id, seen := range outcome.Tasks {
		if seen.Releases > 0 {
			seen.Text = new(s.rig.Said(id))
			outcome.Tasks[id] = seen
		}
	}
	return outcome
}
