package explore

import (
	"fmt"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Summary says what was explored, and what came of it. Unless the search was
// bounded by time or the subject is a process, the same input gives the same Summary.
type Summary struct {
	Verdict verdict.Verdict `json:"verdict"`
	// Reason says why the verdict is unverified, or a failure was not followed up.
	Reason  string   `json:"reason,omitempty"`
	Subject string   `json:"subject"`
	Charter string   `json:"charter,omitempty"`
	Seed    uint64   `json:"seed"`
	Shard   string   `json:"shard,omitempty"`
	Clock   string   `json:"clock"`
	Without []string `json:"without,omitempty"`

	Schedules int `json:"schedules"`
	Tasks     int `json:"tasks"`
	Sends     int `json:"sends"`
	// Reached counts the schedules that brought each situation about.
	Reached map[string]int `json:"reached"`
	// NeverReached lists the situations that none did, apart from those that the
	// charter, the subject's abilities or Without have RuledOut.
	NeverReached []string `json:"neverReached"`
	RuledOut     []string `json:"ruledOut"`

	Failure *Failure `json:"failure,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

func (e *Explorer) summarise(boundaries *boundaries, total *Report) *Summary {
	about := (&script.Suite{Options: e.Options}).Report(nil)
	s := &Summary{
		Verdict: verdict.Pass, Subject: about.Subject, Charter: about.Charter, Seed: e.Seed, Shard: e.Shard,
		Clock: about.Clock, Without: e.Without,
		Schedules: total.Schedules, Tasks: total.Tasks, Sends: total.Sends, Notes: total.Notices,
		Reached: map[string]int{}, NeverReached: []string{}, RuledOut: []string{},
	}
	for i, situation := range situations {
		switch n := total.Reached[i]; {
		case n > 0:
			s.Reached[situation.name] = n
		case situation.possible == nil || situation.possible(boundaries):
			s.NeverReached = append(s.NeverReached, situation.name)
		default:
			s.RuledOut = append(s.RuledOut, situation.name)
		}
	}
	return s
}

func (s *Summary) unverified(reason string) {
	s.Verdict = verdict.Unverified
	s.Reason = reason
}

// Text puts the summary into words. repeat, if not empty, is the command that runs the failure's script.
func (s *Summary) Text(repeat string) string {
	var page strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&page, format+"\n", args...) }
	say("subject  %s", s.Subject)
	say("charter  %s", s.Charter)
	say("clock    %s; seed %d%s", s.Clock, s.Seed, text.When(s.Shard != "", "; shard "+s.Shard))
	say("ran      %s, with %s and %s%s",
		text.BareCount(s.Schedules, "schedule"), text.BareCount(s.Tasks, "task"), text.BareCount(s.Sends, "send"),
		text.When(len(s.Without) > 0, "; without "+strings.Join(s.Without, ", ")))

	if f := s.Failure; f != nil {
		say("\nschedule %d fails: %s", f.Schedule, f.headline())
		say("\nshrunk to %d commands%s\n%s", f.Commands, text.When(f.File != "", ", in "+f.File), text.Indent(f.Script))
		if !f.Repeats && s.Reason == "" {
			say("The script did not fail in the same way when it was run alone. The subject may have\n" +
				"randomness or timing of its own, or keep state from one schedule to the next.")
		} else if f.Result != nil && f.Result.Logs != nil {
			say("timeline:\n%s", text.Indent(f.Result.Logs.Timeline()))
		}
		if repeat != "" {
			say("repeat: %s", repeat)
		}
	} else if s.Schedules > 0 {
		s.tellSituations(say)
	}
	for _, note := range s.Notes {
		say("note: %s", note)
	}
	say("\nverdict: %s%s", s.Verdict, text.When(s.Reason != "", ": "+s.Reason))
	return text.Printable(page.String())
}

func (s *Summary) tellSituations(say func(string, ...any)) {
	say("\nreached, with the number of schedules:")
	for _, situation := range situations {
		if n := s.Reached[situation.name]; n > 0 {
			say("%10d  %-24s  %s", n, situation.name, situation.meaning)
		}
	}
	say("\nnever reached:")
	for _, name := range s.NeverReached {
		say("%10s  %-24s  %s", "", name, situations[situationIndex(name)].meaning)
	}
	if len(s.NeverReached) == 0 {
		say("%10s  none", "")
	}
	if len(s.RuledOut) > 0 {
		say("\nruled out by the charter, the subject or the options: %s", strings.Join(s.RuledOut, ", "))
	}
}
