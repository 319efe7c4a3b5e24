package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/text"
)

func fromLedgers(run logs.Run, id string, examples *[]string) ([]*Story, error) {
	var histories []*ledger.History
	totals, err := ledger.Replay{
		Keep: func(other string) bool { return other == id },
		Visit: func(h *ledger.History) error {
			addExample(examples, h.ID)
			if h.ID != id {
				return nil
			}
			same := func(first *ledger.History) bool { return first.Intake.Sub(h.Intake).Abs() <= 2*time.Millisecond }
			if h.Again {
				if i := slices.IndexFunc(histories, same); i >= 0 {
					histories[i].Entries = append(histories[i].Entries, h.Entries...)
					return nil
				}
			}
			histories = append(histories, h)
			return nil
		},
	}.Files(run.Ledgers...)
	if err != nil {
		return nil, err
	}
	stories := make([]*Story, len(histories))
	for i, h := range histories {
		stories[i] = FromHistory(h, totals)
		stories[i].Run = run.Name
		stories[i].Simulated = run.Simulated
	}
	return stories, nil
}

// FromHistory tells a task whose entries were kept. Totals gives it the Stops.
func FromHistory(h *ledger.History, totals *ledger.Totals) *Story {
	disposition, reason := h.Disposition()
	s := &Story{
		From: "ledger", Intake: h.Intake, Deadline: h.Terms.Deadline, Revision: h.Terms.Revision,
		Disposition: string(disposition), Reason: string(reason), Released: h.Released,
		Decision: decide(string(disposition), string(reason)), Attempts: []Attempt{},
	}
	if !h.Answered && !h.Released {
		s.Decision = "not released: no answer to its caller is on record, so its worker died, was still running, " +
			"or went on in another file"
	}
	if h.Partial && !h.Released {
		s.Disposition = unknown
		s.Reason = ""
		s.Decision = "no release is in these files"
	}
	for i, a := range h.Attempts {
		attempt := Attempt{
			Number: a.Number, Layer: string(a.Layer), Elapsed: h.Sends[i].Elapsed,
			MaxTokens: int64(a.Request.MaxTokens), Reserved: a.Request.Reserved, Usage: unknown,
		}
		if r := a.Response; r == nil {
			s.note("attempt %d has no reply on record: its usage is UNKNOWN, and its %d units stay held",
				a.Number, a.Request.Reserved)
		} else {
			attempt.Replied = true
			attempt.Late = r.Late
			attempt.Error = r.Error
			attempt.RequestID = r.RequestID
			attempt.StopReason = r.StopReason
			if r.Usage != nil {
				attempt.Usage = r.Usage
			}
		}
		s.Attempts = append(s.Attempts, attempt)
	}

	t := teller{story: s, sends: map[int]int{}}
	for i := range h.Entries {
		t.tell(&h.Entries[i])
	}
	for _, stop := range totals.Stops {
		s.addStop(stop, h.ID)
	}
	if h.Partial {
		s.note("some of its events are in none of these files: add the other pieces of the rotated ledger")
	}
	if h.Releases > 1 {
		s.note("it was released %d times, by workers that shared no store", h.Releases)
	}
	for _, file := range s.Files {
		if slices.Contains(totals.Torn, file) {
			s.note("%s ends in a torn line, which was dropped", text.Quoted(file))
		}
	}
	return s
}

// teller words a task's events in order.
type teller struct {
	story      *Story
	deliveries int
	// sends counts attempts by call, and call is that of the latest.
	sends    map[int]int
	call     int
	last     *ledger.Response
	released bool
}

func (t *teller) tell(e *ledger.Entry) {
	s := t.story
	step := Step{
		Elapsed: e.Elapsed,
		Time:    e.Time,
		Kind:    string(e.Kind),
		Attempt: e.Attempt,
		File:    e.Ledger,
		Line:    e.Line,
	}
	if !slices.Contains(s.Files, e.Ledger) {
		s.Files = append(s.Files, e.Ledger)
	}
	// Each worker measures from its own reading of the intake.
	if offset := e.Time.Add(-e.Elapsed).Sub(s.Intake); offset.Abs() > time.Millisecond {
		step.Elapsed += offset
	}
	switch e.Kind {
	case ledger.Intake:
		step.Text = "intake"
		if len(s.Steps) > 0 && step.Elapsed == 0 {
			return
		} else if len(s.Steps) > 0 {
			step.Text = "this worker was given a different intake, and its gates count from here"
		}
	case ledger.Start:
		t.deliveries++
		if t.deliveries > 1 {
			step.Text = fmt.Sprintf("a worker starts delivery %d, under the same cutoff", t.deliveries)
		} else {
			step.Text = "a worker starts" +
				text.When(e.Elapsed >= time.Millisecond, ", after "+seconds(e.Elapsed)+" queued")
		}
	case ledger.Dispatch:
		t.call = e.Call
		t.last = nil
		t.sends[t.call]++
		step.Text = t.dispatch(e)
		step.Gate = gate(e)
	case ledger.Unsent:
		t.sends[t.call]--
		step.Text = fmt.Sprintf("attempt %d is not sent after all (%s), since the ledger was slow; "+
			"its reservation is returned", e.Attempt, text.Quoted(e.Reason))
	case ledger.Withheld:
		t.released = false
		step.Text = fmt.Sprintf("attempt %d is withheld after all: the cutoff came while the ledger was being written",
			e.Attempt)
		s.Decision = decide(s.Disposition, s.Reason)
	case ledger.Emit:
		step.Text = fmt.Sprintf("the first text of attempt %d goes to the caller, so there can be no retry", e.Attempt)
	case ledger.Abandon:
		step.Text = fmt.Sprintf("stops waiting for attempt %d (%s); its reservation stays held",
			e.Attempt, abandonment(e))
	case ledger.Reply:
		t.last = e.Response
		step.Text = reply(e)
	case ledger.Retry:
		step.Text = fmt.Sprintf("the %s layer gets no retry: the SDK's own retry bucket is empty", text.Quoted(e.Layer))
		if e.Reason == "" {
			step.Text = fmt.Sprintf("the %s layer will retry in %s", text.Quoted(e.Layer), seconds(e.Wait))
			step.Gate = gate(e)
		}
	case ledger.Validate:
		step.Text = fmt.Sprintf("attempt %d passes the content check", e.Attempt)
		if e.Reason != "" {
			step.Text = fmt.Sprintf("attempt %d fails the content check (%s)", e.Attempt, text.Quoted(e.Reason))
		}
	case ledger.Release:
		t.released = true
		step.Text = fmt.Sprintf("attempt %d is released", e.Attempt)
		s.Decision = fmt.Sprintf("released from attempt %d at %s", e.Attempt, beforeCutoff(e.Elapsed, e.Under.Deadline))
	case ledger.Answer:
		step.Text, step.Gate = t.answer(e)
		t.released = false
	}
	s.Steps = append(s.Steps, step)
}

func gate(e *ledger.Entry) *Gate {
	return newGate(e.Under.Deadline, e.Elapsed, e.Wait, e.Under.Allowance, e.Under.Validation, e.Under.Margin)
}

func (t *teller) dispatch(e *ledger.Entry) string {
	r := e.Request
	return fmt.Sprintf("attempt %d is sent (%s%s%s, %d of %d allowed): "+
		"%d input tokens (%s), ceiling %d, reserves %d units",
		e.Attempt, text.Quoted(e.Layer), text.When(r.Route != ledger.MainRoute, ", "+text.Quoted(r.Route)+" route"),
		text.When(e.Under.Calls > 1, fmt.Sprint(", call ", e.Call)),
		t.sends[e.Call], e.Under.MaxAttempts, r.InputTokens, text.Quoted(r.InputSource), r.MaxTokens, r.Reserved)
}

func abandonment(e *ledger.Entry) string {
	switch {
	case e.Reason == ledger.ReasonStop:
		return "Stop"
	case e.Reason != ledger.ReasonTime:
		return text.Quoted(e.Reason)
	case e.Elapsed < e.Under.Deadline:
		return "attempt timeout"
	}
	return "the cutoff"
}

func reply(e *ledger.Entry) string {
	r := e.Response
	words := fmt.Sprintf("attempt %d gets %s%s",
		e.Attempt, text.When(r.Late, "a late reply, "), outcome(r.Status, r.Error, r.StopReason, r.RetryAfter))
	words += pace(r.FirstToken, r.LongestGap)
	switch u := r.Usage; {
	case u == nil:
		words += "; usage UNKNOWN, so its reservation stays held"
	case r.Error != "" && u.Units == 0:
		words += "; its reservation is returned"
	default:
		words += fmt.Sprintf("; %s, spends %d units", tokens(u.Input, u.Output, u.CacheRead, u.CacheWrite), u.Units)
	}
	return words + text.When(r.RequestID != "", "; request "+text.Quoted(r.RequestID))
}

func (t *teller) answer(e *ledger.Entry) (string, *Gate) {
	const refused = "the caller is answered with no result: "
	switch e.Reason {
	case "":
		if t.released {
			return "the caller is answered with the result", nil
		}
		return refused + "an earlier delivery released it", nil
	case ledger.ReasonTime:
		if e.Elapsed >= e.Under.Deadline {
			return refused + "it is " + beforeCutoff(e.Elapsed, e.Under.Deadline), nil
		}
		g := gate(e)
		if g.Open {
			return refused + "the store refused on time, going by another delivery's intake or Retry-After", g
		}
		return refused + "the time gate refuses " +
			cmp.Or(text.When(len(t.sends) > 0, "another attempt"), "an attempt"), g
	case ledger.ReasonAttempts:
		if used := t.sends[t.call]; used < e.Under.MaxAttempts {
			return refused + fmt.Sprintf("no retry layer has a try left, after %d of %d attempts on this record",
				used, e.Under.MaxAttempts), nil
		}
		return refused + fmt.Sprintf("all %d attempts are used", e.Under.MaxAttempts), nil
	case ledger.ReasonError:
		if t.last != nil && t.last.Error != "" {
			return refused + "an error ended it; the last reply was " + text.Quoted(t.last.Error), nil
		}
	}
	return refused + cmp.Or(endings[e.Reason], text.Quoted(e.Reason)), nil
}

var endings = map[ledger.Reason]string{
	ledger.ReasonAllocation: "the allocation had no room for its reservation, or no free slot",
	ledger.ReasonStop:       "Stop closed the guard",
	ledger.ReasonBinding:    "the request did not fit the tested route, or lacked authority",
	ledger.ReasonError:      "a local error, such as of credentials, the store or the ledger",
	ledger.ReasonTruncated:  "the output was cut at the ceiling",
	ledger.ReasonContent:    "the content failed the rule",
	ledger.ReasonCanceled:   "the caller gave up",
}

// addStop puts in a worker's Stop, if it was in force while that worker had the task.
func (s *Story) addStop(stop *ledger.Boundary, id string) {
	first := slices.IndexFunc(s.Steps, func(step Step) bool { return step.File == stop.Ledger })
	if first < 0 {
		return
	}
	var flying string
	for _, a := range stop.InFlight {
		flying += text.When(a.Task == id, fmt.Sprintf(", this task's attempt %d among them", a.Attempt))
	}
	end := s.Steps[len(s.Steps)-1].Time
	if stop.Time.After(end) && flying == "" || !stop.Resumed.IsZero() && stop.Resumed.Before(s.Steps[first].Time) {
		return
	}
	s.insert(stop.Time, stop.Ledger, ledger.Stop, fmt.Sprintf("Stop: sends before the boundary %d, "+
		"after it %d, in flight %d%s", stop.Before, stop.After-stop.Before, len(stop.InFlight), flying))
	if !stop.Resumed.IsZero() && !stop.Resumed.After(end) {
		s.insert(stop.Resumed, stop.Ledger, ledger.Resume, "the guard is resumed")
	}
}

// insert goes before later steps, and before those of its instant that it led to.
func (s *Story) insert(at time.Time, file string, kind ledger.Kind, text string) {
	i := slices.IndexFunc(s.Steps, func(step Step) bool {
		follows := step.Kind == string(ledger.Abandon) || step.Kind == string(ledger.Answer)
		if kind == ledger.Resume {
			follows = step.Kind == string(ledger.Start)
		}
		return step.Time.After(at) || step.Time.Equal(at) && follows
	})
	if i < 0 {
		i = len(s.Steps)
	}
	s.Steps = slices.Insert(s.Steps, i, Step{
		Elapsed: at.Sub(s.Intake),
		Time:    at,
		Kind:    string(kind),
		Text:    text,
		File:    file,
	})
}
