package gate

import (
	"fmt"
	"iter"
	"slices"

	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// What a record keeps of one run, however long it was.
const (
	keptTimelines = 6
	keptSteps     = 240
)

// replayedScript is a script judged again from its logs.
type replayedScript struct {
	record.Script
	canWaive bool
	failed   []record.Timeline
	sdks     []string
}

func replayScript(dir string, c *schema.Charter, run evidence.Script) (*replayedScript, error) {
	s := &replayedScript{Script: record.Script{Name: run.Name, Fixture: run.Fixture}}
	findings := slices.Clone(run.Problems)
	violations := slices.Clone(run.Violations)
	if run.Log != "" {
		judge, err := s.judge(dir, run)
		if err != nil {
			return nil, err
		}
		violations = append(violations, unlisted(judge.Violations(), run.Violations)...)
		if len(judge.Unjudged()) > 0 {
			findings = append(findings, verdict.Finding{Verdict: verdict.Unverified})
		}
		s.keepFailed(run, judge, violations)
	}

	for _, v := range violations {
		if !v.Expected {
			findings = append(findings, verdict.Finding{Verdict: verdict.Fail})
			s.Findings = append(s.Findings, v.Summary())
		}
	}
	for _, p := range run.Problems {
		s.Findings = append(s.Findings, text.When(p.Line > 0, fmt.Sprintf("line %d: ", p.Line))+p.Message)
	}
	if s.Tasks == 0 && verdict.Worst(findings) == verdict.Pass {
		findings = append(findings, verdict.Finding{Verdict: verdict.Unverified})
		s.Findings = []string{"nothing was observed"}
	}
	s.Findings = text.FirstFew(s.Findings)
	s.Verdict = verdict.Worst(findings)

	s.canWaive = scenario.Source{Name: run.Name, Fixture: run.Fixture}.CanWaive(s.Verdict, findings)
	if reason := c.Waive[run.Name]; reason != "" && s.canWaive {
		s.Verdict = verdict.Pass
		s.Waived = reason
		s.canWaive = false
	}
	return s, nil
}

// unlisted gives the violations of a replay that its run did not list. The run's
// own list also has what only the subject's Account could show.
func unlisted(replayed, listed []rules.Violation) []rules.Violation {
	return slices.DeleteFunc(replayed, func(v rules.Violation) bool {
		return slices.ContainsFunc(listed, func(own rules.Violation) bool {
			return own.Rule == v.Rule && (own.Expected || own.Task == v.Task)
		})
	})
}

func (s *replayedScript) judge(dir string, run evidence.Script) (*rules.Judge, error) {
	saved, err := logs.Open(dir, run.Log, run.Ledger)
	if err != nil {
		return nil, err
	}
	judge := rules.New(saved.Terms, nil)
	observed := watching(saved.Wire(), func(e *wire.Event) {
		switch e.Kind {
		case wire.Sent:
			s.sdks = withSDK(s.sdks, e)
		case wire.Stopping:
			s.Stop = &record.Stop{At: e.At, InFlight: inFlight(judge)}
		}
	})
	feed.Run(judge, observed, saved.Ledger(), nil)
	judge.Finish()

	s.Tasks = len(judge.Tasks())
	s.Attempts = judge.Sends()
	if guard := judge.Guard(); guard != nil {
		s.Stop.Before = guard.Before
		s.Stop.After = guard.After
	}
	for _, t := range judge.Tasks() {
		for _, a := range t.Attempts {
			if a.Late {
				s.Late++
			}
		}
	}
	return judge, saved.Err()
}

// watching shows each event to see before it is passed on.
func watching(events iter.Seq[*wire.Event], see func(*wire.Event)) iter.Seq[*wire.Event] {
	return func(yield func(*wire.Event) bool) {
		for e := range events {
			see(e)
			if !yield(e) {
				return
			}
		}
	}
}

func withSDK(sdks []string, e *wire.Event) []string {
	if sdk := e.Request.SDK; sdk != "" && !slices.Contains(sdks, sdk) {
		return append(sdks, sdk)
	}
	return sdks
}

func inFlight(judge *rules.Judge) (ids []string) {
	for _, t := range judge.Tasks() {
		for _, a := range t.Attempts {
			if a.Awaited {
				ids = append(ids, fmt.Sprintf("%s.%d", t.ID, a.Number))
			}
		}
	}
	return text.FirstFew(ids)
}

// keepFailed takes the first task that is to blame for the script's verdict.
func (s *replayedScript) keepFailed(run evidence.Script, judge *rules.Judge, violations []rules.Violation) {
	var blamed []string
	for _, v := range violations {
		if !v.Expected {
			blamed = append(blamed, v.Task)
		}
	}
	for _, p := range run.Problems {
		if p.Verdict == verdict.Fail {
			blamed = append(blamed, p.Task)
		}
	}
	if i := slices.IndexFunc(blamed, func(id string) bool { return judge.Task(id) != nil }); i >= 0 {
		s.failed = append(s.failed, timeline(run.Log, judge.Task(blamed[i])))
	}
}
