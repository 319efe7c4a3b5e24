package gate

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/evidence"
	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/runner/internal/rig"
	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/script"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/runner/internal/wire"
	"github.com/cutoff/cutoff/schema"
)

// What a record keeps of one run, however long it was.
const (
	keptFindings  = 5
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
	result := script.NewResult(script.Source{Name: run.Name, Fixture: run.Fixture})
	violations := slices.Clone(run.Violations)
	if run.Log != "" {
		judge, err := s.judge(dir, run)
		if err != nil {
			return nil, err
		}
		for _, v := range judge.Violations() {
			// The run's own list also has what only the subject's Account could show.
			if !slices.ContainsFunc(run.Violations, func(own script.Violation) bool { return own.Rule == v.Rule && (own.Expected || own.Task == v.Task) }) {
				violations = append(violations, script.Violation{Violation: v})
			}
		}
		if len(judge.Doubts()) > 0 {
			result.Add(script.Problem{Verdict: verdict.Unverified})
		}
		s.keepFailed(run, judge, violations)
	}

	for _, v := range violations {
		if !v.Expected {
			result.Add(script.Problem{Verdict: verdict.Fail})
			s.Findings = append(s.Findings, Breach(v.Violation))
		}
	}
	for _, p := range run.Problems {
		if result.Add(p); p.Line > 0 {
			p.Message = fmt.Sprintf("line %d: %s", p.Line, p.Message)
		}
		s.Findings = append(s.Findings, p.Message)
	}
	if s.Tasks == 0 && result.Verdict == verdict.Pass {
		result.Add(script.Problem{Verdict: verdict.Unverified})
		s.Findings = []string{"nothing was observed"}
	}
	s.Verdict, s.canWaive, s.Findings = result.Verdict, result.CanWaive(), firstFew(s.Findings)
	if reason := c.Waive[run.Name]; reason != "" && s.canWaive {
		s.Verdict, s.Waived, s.canWaive = verdict.Pass, reason, false
	}
	return s, nil
}

// Breach puts a violation into one line.
func Breach(v rules.Violation) string {
	if v.Task == "" {
		return fmt.Sprintf("rule %s is broken: %s", v.Rule, v.Detail)
	}
	return fmt.Sprintf("rule %s is broken by task %q: %s", v.Rule, v.Task, v.Detail)
}

func firstFew(lines []string) []string {
	if more := len(lines) - keptFindings; more > 0 {
		return append(lines[:keptFindings:keptFindings], fmt.Sprintf("and %d more", more))
	}
	return lines
}

func (s *replayedScript) judge(dir string, run evidence.Script) (*rules.Judge, error) {
	logs, err := evidence.ReadLogs(dir, run.Log, run.Ledger)
	if err != nil {
		return nil, err
	}
	account := slices.Collect(logs.Ledger())
	dispatches := map[wire.Ref]*ledger.Event{}
	for _, e := range account {
		if e.Kind == ledger.Dispatch {
			dispatches[wire.Ref{Task: e.Task, Number: e.Attempt}] = e
		}
	}

	judge := rules.New(logs.Terms, nil)
	for e := range logs.Wire() {
		switch e.Kind {
		case wire.Sent:
			// As in the run, a dispatch comes just before its send, and says which layer made it.
			if dispatch := dispatches[wire.Ref{Task: e.Task, Number: e.Number}]; dispatch != nil {
				rig.Account(judge, dispatch)
			}
			s.sdks = withSDK(s.sdks, e)
		case wire.Stopping:
			s.Stop = &record.Stop{At: e.At, InFlight: inFlight(judge)}
		}
		judge.Observe(e)
	}
	for _, e := range account {
		rig.Account(judge, e)
	}
	judge.Finish()

	s.Tasks, s.Attempts = len(judge.Tasks()), judge.Sends()
	if guard := judge.Guard(); guard != nil {
		s.Stop.Before, s.Stop.After = guard.Before, guard.After
	}
	for _, t := range judge.Tasks() {
		for _, a := range t.Attempts {
			if a.Late {
				s.Late++
			}
		}
	}
	return judge, logs.Err()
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
	return firstFew(ids)
}

// keepFailed takes the first task that is to blame for the script's verdict.
func (s *replayedScript) keepFailed(run evidence.Script, judge *rules.Judge, violations []script.Violation) {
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

func timeline(run string, t *rules.Task) record.Timeline {
	run, _ = url.QueryUnescape(run) // as explain names it
	line := record.Timeline{Run: run, Task: t.ID, Deadline: t.Cutoff - t.Intake}
	line.Disposition, line.Reason = t.Disposition()
	if line.Disposition = cmp.Or(line.Disposition, "never answered"); t.Answer != nil {
		line.Answered = new(t.AnsweredAt - t.Intake)
	}
	for _, a := range t.Attempts[:min(len(t.Attempts), 12)] {
		attempt := record.Attempt{Layer: a.Layer, Sent: a.At - t.Intake, Outcome: "no reply; usage UNKNOWN"}
		if a.Reply != nil {
			attempt.Ended, attempt.Outcome = new(a.RepliedAt-t.Intake), cmp.Or(a.Reply.Error, a.Reply.StopReason)
		}
		if a.Late {
			attempt.Outcome += ", late"
		}
		line.Attempts = append(line.Attempts, attempt)
	}
	return line
}

// replayedLoad is a workload judged again from its logs.
type replayedLoad struct {
	*load.Result
	// findings are what was wrong with the run or the subject, whatever the objective.
	findings  []string
	soundness verdict.Verdict
	failed    []record.Timeline
}

func replayLoad(dir string, runs *evidence.Runs, run evidence.Load) (*replayedLoad, error) {
	l := &replayedLoad{Result: &load.Result{}, soundness: verdict.Worst(run.Problems), findings: slices.Clone(run.Breaches)}
	if len(run.Breaches) > 0 {
		l.soundness = verdict.Fail
	}
	if run.Log == "" {
		l.soundness = l.soundness.Worse(verdict.Unverified)
	} else if err := l.judge(dir, runs, run); err != nil {
		return nil, err
	}
	for _, p := range run.Problems {
		l.findings = append(l.findings, p.Message)
	}
	l.Refill, l.findings = run.Refill, firstFew(l.findings)
	return l, nil
}

func (l *replayedLoad) judge(dir string, runs *evidence.Runs, run evidence.Load) error {
	logs, err := evidence.ReadLogs(dir, run.Log, run.Ledger)
	if err != nil {
		return err
	}
	terms := rig.Terms(runs.Charter)
	if runs.Subject.IsProcess() {
		terms.Tolerance = rig.Tolerance
	}
	if !gocmp.Equal(terms, logs.Terms, cmpopts.EquateEmpty()) {
		return fmt.Errorf("%s was not run under the recorded charter", run.Log+evidence.WireSuffix)
	}

	watch := sampler{open: map[string][]*wire.Event{}, kept: map[string][]*wire.Event{}}
	l.Result = load.Replay(runs.Charter, terms, run.Duration, func(yield func(*wire.Event) bool) {
		for e := range logs.Wire() {
			if watch.observe(e); !yield(e) {
				return
			}
		}
	}, logs.Ledger())
	if err := logs.Err(); err != nil {
		return err
	}
	if l.soundness == verdict.Pass && (l.Tasks != run.Tasks || l.Accepted() != run.Accepted) {
		return fmt.Errorf("%s shows %d of %d tasks accepted, but its run had %d of %d", run.Log+evidence.WireSuffix, l.Accepted(), l.Tasks, run.Accepted, run.Tasks)
	}
	// A sped-up run has already said which of its breaches are within its clock's error.
	if doubted := runs.Subject.Speed > 1 && l.soundness != verdict.Pass; !doubted && l.soundness != verdict.Fail {
		l.soundness = l.soundness.Worse(l.Soundness())
		for _, v := range l.Violations {
			l.findings = append(l.findings, Breach(v))
		}
	}
	l.failed = watch.timelines(run.Log, terms)
	return nil
}

// sampler keeps the events of the first few tasks that are answered with no result.
type sampler struct {
	open, kept map[string][]*wire.Event
}

func (s *sampler) observe(e *wire.Event) {
	if events, ok := s.kept[e.Task]; ok {
		s.kept[e.Task] = append(events, e)
		return
	}
	events, ok := s.open[e.Task]
	switch {
	case len(s.kept) == 4*keptTimelines || !ok && e.Kind != wire.Intake:
	case e.Kind != wire.Answered:
		s.open[e.Task] = append(events, e)
	default:
		if delete(s.open, e.Task); !e.Answer.Released {
			s.kept[e.Task] = append(events, e)
		}
	}
}

// timelines prefers tasks that ended in different ways.
func (s *sampler) timelines(run string, terms rules.Terms) []record.Timeline {
	var distinct, alike []record.Timeline
	for _, id := range slices.SortedFunc(maps.Keys(s.kept), func(a, b string) int { return cmp.Or(cmp.Compare(s.kept[a][0].At, s.kept[b][0].At), cmp.Compare(a, b)) }) {
		judge := rules.New(terms, nil)
		for _, e := range s.kept[id] {
			judge.Observe(e)
		}
		switch line := timeline(run, judge.Task(id)); {
		case line.Disposition == "accepted":
		case slices.ContainsFunc(distinct, func(t record.Timeline) bool { return t.Disposition == line.Disposition && t.Reason == line.Reason }):
			alike = append(alike, line)
		default:
			distinct = append(distinct, line)
		}
	}
	all := slices.Concat(distinct, alike)
	return all[:min(len(all), keptTimelines)]
}

func (l *replayedLoad) figures() *record.Load {
	f := &record.Load{
		Refill: l.Refill, Duration: l.Duration, Rate: l.Rate(), Tasks: l.Tasks, Attempted: l.Attempted, Attempts: l.Attempts, OnTime: l.OnTime,
		Dispositions: l.Dispositions, Errors: l.Errors, Losses: map[string]int{}, TaskTimeP50: l.TaskTime.P50, TaskTimeP99: l.TaskTime.P99,
		QueueAgeMax: l.QueueAge.Max, UnknownSends: l.Unknown.Sends, UnknownUnits: l.Unknown.Units, Tokens: []record.Tokens{},
	}
	if route := l.Routes[0]; route.TPM != nil {
		f.TPM = new(max(*route.TPM-route.Others, 0))
	}
	for cause, n := range l.Losses {
		f.Losses[cause.String()] = n
	}
	for steps := range slices.Chunk(l.Timeline, max((len(l.Timeline)+keptSteps-1)/keptSteps, 1)) {
		sum := record.Tokens{Minute: steps[0].Minute}
		for _, step := range steps {
			sum.Held, sum.Settled = sum.Held+step.Held, sum.Settled+step.Settled
		}
		left := (l.Duration - time.Duration(sum.Minute)*time.Minute).Minutes()
		minutes := max(min(float64(len(steps)*l.StepMinutes), left), 1)
		sum.Held, sum.Settled = int64(float64(sum.Held)/minutes), int64(float64(sum.Settled)/minutes)
		f.Tokens = append(f.Tokens, sum)
	}
	return f
}
