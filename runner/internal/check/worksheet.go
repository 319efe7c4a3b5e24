package check

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/explain"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// The roles that answer for what is UNKNOWN.
const (
	application = "application owner"
	controller  = "exercise controller"
	platform    = "platform owner"
	integration = "integration owner"
	observer    = "observer"
)

const aLiveExercise = "a live exercise"

// sheet fills the worksheet, one field after another.
type sheet struct {
	*record.Record
	c        *schema.Charter
	exercise *schema.Exercise
	sections []record.Section
}

func worksheet(dir string, runs *evidence.Runs, r *record.Record) []record.Section {
	s := &sheet{Record: r, c: runs.Charter, exercise: cmp.Or(runs.Charter.Exercise, &schema.Exercise{})}
	s.authority()
	s.route()
	s.oneTask(dir, runs)
	s.population()
	return s.sections
}

func (s *sheet) section(title string) { s.sections = append(s.sections, record.Section{Title: title}) }

func (s *sheet) field(name string) {
	last := &s.sections[len(s.sections)-1]
	last.Fields = append(last.Fields, record.Field{Name: name, Value: record.Unknown})
}

func (s *sheet) current() *record.Field {
	fields := s.sections[len(s.sections)-1].Fields
	return &fields[len(fields)-1]
}

// say adds a line to the present field.
func (s *sheet) say(format string, args ...any) {
	f := s.current()
	line := fmt.Sprintf(format, args...)
	if f.Value == record.Unknown {
		f.Value = line
	} else {
		f.Value += "\n" + line
	}
}

func (s *sheet) lack(what, role, prevents string) {
	if owner := s.exercise.Owner; owner != "" {
		role = fmt.Sprintf("%s (as %s)", owner, role)
	}
	f := s.current()
	f.Unknown = append(f.Unknown, record.Gap{What: what, Owner: role, Prevents: prevents})
}

// need says a value, or that it is UNKNOWN.
func (s *sheet) need(what, value, role, prevents string) {
	if value == "" {
		s.lack(what, role, prevents)
	} else {
		s.say("%s: %s", what, value)
	}
}

// inputs says each bound input whose name starts with a prefix.
func (s *sheet) inputs(prefixes ...string) (found bool) {
	for _, input := range s.Inputs {
		if slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(input.Name, prefix) }) {
			s.say("%s: %s (%s)", input.Name, input.Value, input.Basis)
			found = true
		}
	}
	return found
}

func (s *sheet) authority() {
	c := s.c
	e := s.exercise
	s.section("Task, authority and stopping")
	s.field("Task, corpus and rubric revisions")
	s.need("task.name", c.Task.Name, application, "telling this task from others")
	for _, name := range []string{"corpus", "rubric"} {
		s.need("route.revisions."+name, c.Route.Revisions[name], application, "noticing a change to the "+name)
	}

	s.field("Completion event and cutoff")
	s.say("One release of checked content, strictly within %v of intake. Nothing resets that deadline.",
		c.Task.Deadline)
	if offline := c.Task.DeadlineOf(true); offline != c.Task.Deadline.Duration {
		s.say("An offline task has %v.", offline)
	}
	s.inputs("task.accept.", "task.calls")

	s.field("Permitted inputs, placement and retained copies")
	s.say("Offline inputs are synthetic. No prompt or answer is kept.")
	s.need("exercise.corpus", strings.Join(e.Corpus, ", "), application,
		"a live exercise with anything but synthetic inputs")

	s.field("Isolation")
	s.say("Offline, the subject's SDK is pointed at an inert Bedrock, with fake keys. " +
		"Its other integrations are not isolated by cutoff.")
	s.need("exercise.isolation", e.Isolation, controller, aLiveExercise)

	s.field("Permission to read, and to invoke")
	grant := func(g *schema.Grant) string {
		if g == nil {
			return ""
		}
		return fmt.Sprintf("from %s, for account %s, caller %s, %s in %s, until %s",
			g.Approver, g.Account, g.Caller, strings.Join(g.Models, ", "), g.Region, e.Expires.Format(time.RFC3339))
	}
	s.need("exercise.read", grant(e.Read), controller, "collecting quotas and metrics")
	s.need("exercise.invoke", grant(e.Invoke), controller, aLiveExercise)

	s.field("Caps on duration, calls, tokens and spend, and the stop control")
	caps := ""
	if e.Caps != nil {
		caps = fmt.Sprintf("%v, %s calls, %s tokens, and a spend of %g",
			e.Caps.Duration, text.Number(e.Caps.Calls), text.Number(e.Caps.Tokens), e.Caps.Spend)
	}
	s.need("exercise.caps", caps, controller, aLiveExercise)
	s.fixture("stop-retry")

	s.field("Owners")
	s.need("exercise.owner", e.Owner, application, "naming who answers for each UNKNOWN")
	s.need("exercise.stopOwner", e.StopOwner, controller, "a live exercise, and the recovery of attempts in flight")
	for _, challenge := range s.Challenges {
		s.say("Reviewer: %s", challenge.By)
	}
	if len(s.Challenges) == 0 {
		s.lack("an independent observer", application, "an independent challenge")
	}
}

func (s *sheet) script(name string) record.Script {
	if i := slices.IndexFunc(s.Results.Scripts, func(r record.Script) bool {
		return r.Fixture && r.Name == name
	}); i >= 0 {
		return s.Results.Scripts[i]
	}
	return record.Script{Name: name, Verdict: verdict.Unverified}
}

func (s *sheet) fixture(name string) {
	if r := s.script(name); r.Waived != "" {
		s.say("Fixture %s: unverified, and waived: %s", name, r.Waived)
	} else {
		s.say("Fixture %s: %s", name, r.Verdict)
	}
}

func (s *sheet) route() {
	c := s.c
	s.section("Route, quota and local allocation")
	s.field("Endpoint, API, model, Region and profile")
	s.say("Bedrock Runtime, on demand")
	s.inputs("route.model", "route.region", "route.profile", "route.fallback.model", "route.fallback.region",
		"route.fallback.profile")

	s.field("Account, caller, and application and SDK revisions")
	s.need("route.account", c.Route.Account, platform, "tying the quotas to an account")
	s.need("route.caller", c.Route.Caller, platform, aLiveExercise)
	s.say("Subject: %s", s.Subject)
	if !s.inputs(record.RevisionInput, record.ToolInput) {
		s.lack("the application's revision", application, "a pass")
	}
	s.inputs(record.SDKInput, "route.revisions.")
	s.need("SDK on the wire", strings.Join(s.Results.SDKs, ", "), integration, "noticing a change of SDK")

	s.field("Tier, caching, input sizes and output ceiling")
	s.inputs("route.tier", "route.caching", "route.maxTokens", "route.burndown")
	if !s.inputs("workload.mix", "workload.trace.file", record.TraceInput) {
		s.lack("workload", application, "any rate")
	}

	s.field("Retry modes, attempt limits and timeouts")
	s.inputs("retry.")
	s.fixture("throttle")
	s.lack("whether production opts in to the SDKs' 2026 retry behaviour", integration,
		"carrying these counts to a host with other AWS settings")

	s.field("Quotas")
	for _, route := range c.Routes() {
		s.quotas(route.QuotasField)
	}

	s.field("Other consumers, and the local share")
	s.quota("quotas.otherConsumers", "tokens a minute")
	s.inputs("allocation.")
	if c.Allocation.Units == nil && c.Allocation.Concurrency == nil {
		s.say("No local limit is set.")
	}

	s.field("Reservations and unknown usage")
	s.say("An attempt reserves input + %s × %d units. Without a reply that gives its usage, "+
		"or a refusal before inference, that stays held.", text.Number(c.Route.MaxTokens), c.Route.Burndown)
	s.fixture("unknown-usage")
	s.fixture("last-slot")
	if l := s.Results.Load; l != nil {
		s.say("Under load, %s sends kept unknown usage, holding %s units (simulated).",
			text.Number(l.UnknownSends), text.Number(l.UnknownUnits))
	}
}

func (s *sheet) quotas(prefix string) {
	s.quota(prefix+".tpm", "tokens a minute")
	s.quota(prefix+".rpm", "requests a minute")
	s.quota(prefix+".daily", "tokens a day")
}

func (s *sheet) quota(name, unit string) {
	all := evidence.Quotas(s.c, s.Created)
	switch q := all[slices.IndexFunc(all, func(q evidence.Quota) bool { return q.Field == name })]; {
	case q.Unknown():
		s.lack(name, platform, "a pass")
	case q.None:
		s.say("%s: none (assumed not to apply)", name)
	default:
		facts := slices.DeleteFunc([]string{q.Source, q.Code, q.Name, q.Collected, q.Stale},
			func(fact string) bool { return fact == "" })
		s.say("%s: %s %s (%s)", name, text.Number(*q.Value), unit, strings.Join(facts, "; "))
		if !q.Measured() || q.Collected == "" {
			s.lack("a dated, applied value of "+name, platform, "calling this a measured envelope for the account")
		}
	}
}

// oneTask tells of the task whose throttles come slowly, since it meets the retries and the time gate.
func (s *sheet) oneTask(dir string, runs *evidence.Runs) {
	const run, id = "throttle", "slow"
	log := logs.Name(evidence.TestsDir, run)
	file := log + logs.WireSuffix
	if slices.ContainsFunc(runs.Scripts, func(r evidence.Script) bool { return r.Log == log && r.Ledger }) {
		file = log + logs.LedgerSuffix
	}
	story := &explain.Story{}
	if x, err := explain.Task(filepath.Join(dir, file), id, explain.Options{}); err == nil {
		story = x.Stories[0]
	}
	tell := func(name string, lines ...string) {
		s.field(name)
		if len(story.Steps) == 0 {
			s.lack("a task's attempts", integration, "a pass")
			return
		}
		for _, line := range lines {
			s.say("%s", line)
		}
	}
	var steps, outcomes, gates []string
	for _, step := range story.Steps[:min(len(story.Steps), 30)] {
		steps = append(steps, fmt.Sprintf("%s: %s", text.Span(step.Elapsed), step.Text))
		if step.Gate != nil {
			gates = append(gates, fmt.Sprintf("At %s: %s", text.Span(step.Elapsed), step.Gate.Text))
		}
	}
	for _, a := range story.Attempts[:min(len(story.Attempts), 10)] {
		usage := "known"
		if a.Usage == record.Unknown {
			usage = "not reported"
		}
		outcomes = append(outcomes, fmt.Sprintf("%s.%d: %s; request ID %s; usage %s",
			id, a.Number, cmp.Or(a.Error, a.StopReason, "no reply"), cmp.Or(a.RequestID, "not kept"), usage))
	}

	s.section("One task's attempts and release (simulated)")
	tell("Task, input, intake and cutoff", fmt.Sprintf("Task %q of fixture %s, with a synthetic input. "+
		"Times are from its intake, and its cutoff is at %v.", id, run, s.c.Task.Deadline))
	tell("Attempts and their times", steps...)
	tell("Native errors, request IDs and usage", append(outcomes, fmt.Sprintf("Attempts in all: %d",
		len(story.Attempts)))...)
	t := s.c.Task
	tell("Backoff, allowances and margin", append([]string{fmt.Sprintf(
		"Elapsed + wait + %v allowance + %v validation + %v margin must be before %v.",
		t.Allowance, t.Validation, t.Margin, t.Deadline)}, gates...)...)
	tell("Termination, content check and release", story.Disposition+", "+story.Decision)
	s.fixture("output-limit")

	s.field("The Stop boundary, and the sends around it")
	if stop := s.script("stop-retry").Stop; stop != nil {
		s.say("In fixture stop-retry, Stop came at %s, after %d sends. "+
			"Once all pending work had woken there were %d. In flight at Stop: %s.",
			text.Span(stop.At), stop.Before, stop.After, cmp.Or(strings.Join(stop.InFlight, ", "), "none"))
	} else {
		s.lack("the sends after a Stop", integration, aLiveExercise)
	}

	s.field("Late replies, sends and releases")
	s.fixture("late-reply")
	late := s.script("late-reply")
	s.say("It had %d tasks, %d sends and %d late replies, through subject %s.",
		late.Tasks, late.Attempts, late.Late, s.Subject)

	tell("Evidence", file, fmt.Sprintf("To read it: cutoff explain FOLDER %s --run %s", id, log))
}

func (s *sheet) population() {
	l := s.Results.Load
	d := s.Decision
	s.section("Population and decision")
	s.field("Tasks offered, declined and attempted, and their attempts")
	if l == nil {
		s.lack("a run of the workload", application, "any rate")
	} else {
		s.say("%s offered over %s, %s declined and %s attempted, with %s attempts (simulated; refill %s)",
			text.Number(l.Tasks), text.Span(l.Duration),
			text.Number(l.Dispositions["declined"]), text.Number(l.Attempted), text.Number(l.Attempts), l.Refill)
	}

	s.field("Dispositions")
	if l == nil {
		s.lack("a run of the workload", application, "any rate")
	} else {
		for _, name := range text.Ranked(l.Dispositions) {
			s.say("%s: %s", name, text.Number(l.Dispositions[name]))
		}
	}

	s.field("Service metrics beside the ledger")
	s.sayLive()
	if !s.Live.Observed() {
		s.lack("the service's own latency, errors and metrics", observer, "calling this envelope observed")
	}

	s.field("Decision")
	s.say("%s (%s)", d.Kind, d.Verdict)
	s.say("Rate: %s", report.Rate(d, s.Promise))

	s.field("Last supported configuration, recovery and expiry")
	if last := d.LastSupported; last != nil {
		s.say("Last supported: configuration %s of %s, at %s tasks a minute, until %s.", last.Configuration,
			last.Created.Format(time.DateOnly), text.Number(last.Rate), last.Expires.Format(time.DateOnly))
	} else {
		s.lack("a supported configuration", application, "falling back to one")
	}
	s.say("This record expires at %s, or when any of its %d inputs changes. Offline runs leave nothing in flight.",
		d.Expires.Format(time.RFC3339), len(s.Inputs))

	s.field("Resumption, and any gap in Stop")
	s.say("A resumed task keeps its intake, cutoff and attempt count, and needs room in the allocation.")
	if stop := s.script("stop-retry"); stop.Verdict != verdict.Pass || stop.Waived != "" {
		s.lack("that Stop holds back every retry layer", integration, aLiveExercise)
	}
	s.need("exercise.stopOwner", s.exercise.StopOwner, controller, "resuming a live exercise")

	s.field("Independent challenge, failed fixtures and the next action")
	failed := map[string]bool{}
	for _, r := range s.Results.Scripts {
		if r.Verdict != verdict.Pass && len(failed) < 20 {
			failed[r.Name] = true
		}
	}
	s.say("Not passed: %s.", cmp.Or(strings.Join(slices.Sorted(maps.Keys(failed)), ", "), "none"))
	if e := s.Results.Exploration; e != nil {
		s.say("Explored %s schedules with seed %d: %s. Never reached: %s.",
			text.Number(e.Schedules), e.Seed, e.Verdict, cmp.Or(strings.Join(e.NeverReached, ", "), "none"))
		if len(e.Without) > 0 {
			s.say("Left out of the exploration: %s.", strings.Join(e.Without, ", "))
		}
	} else {
		s.lack("orderings beyond the scripts", integration, "trust in any ordering that no script has")
	}
	s.challenges()
	s.say("Next: %s", d.Next)
}

func (s *sheet) challenges() {
	if len(s.Challenges) == 0 {
		s.lack("a review by someone else, entered as the charter's challenges", observer,
			"calling the decision independently challenged")
	}
	for _, c := range s.Challenges {
		s.say("Challenge by %s: %s", c.By, c.Text)
		s.need("Response to "+c.By, c.Response, application, "calling that challenge settled")
	}
}
