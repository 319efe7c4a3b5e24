package live

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Judge works out an exercise's result from its manifest and ledger alone.
func Judge(folder string) (*Result, error) {
	m, err := readManifest(folder)
	if err != nil {
		return nil, err
	}
	return judge(folder, m)
}

// tally builds a result from a ledger's tasks.
type tally struct {
	*Result
	manifest *manifest
	revision string
	// runs has each phase's runs by number.
	runs []map[int]*Run
	// breaches has the first task that broke each promise of the guard.
	breaches map[string]string
	// stretches takes another pass over the ledger, which only an interrupted task needs.
	stretches func() ([]stretch, error)
}

func judge(folder string, m *manifest) (*Result, error) {
	x := m.Charter.Exercise
	t := &tally{manifest: m, revision: m.revision(), breaches: map[string]string{}, Result: &Result{
		Format: resultFormat, Version: version, Verdict: verdict.Pass, Basis: basisOf(x), Subject: subjectName,
		Configuration: Configuration(m.Charter), Caps: capsOf(x), Problems: []verdict.Problem{},
	}}
	for range m.Phases {
		t.runs = append(t.runs, map[int]*Run{})
	}
	path := filepath.Join(folder, LedgerFile)
	t.stretches = sync.OnceValues(func() ([]stretch, error) { return readStretches(path) })
	totals, err := ledger.Replay{Visit: t.add, Keep: func(string) bool { return true }}.Files(path)
	if err == nil && len(totals.Partial) > 0 {
		err = errors.New("its earlier events are missing")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the ledger cannot say what the exercise has used: %w", folder, err)
	}
	t.Start, t.End, t.Stops = totals.First, totals.Last, totals.Stops
	slices.SortFunc(t.sends, func(a, b *send) int { return a.at.Compare(b.at) })

	for i := range m.Phases {
		t.Phases = append(t.Phases, t.judgePhase(i))
	}
	for _, breach := range slices.Sorted(maps.Keys(t.breaches)) {
		t.problem(verdict.Fail, "task %s %s", t.breaches[breach], breach)
	}
	for _, stop := range t.Stops {
		if stop.Ledger = LedgerFile; stop.After > stop.Before {
			t.problem(verdict.Fail, "%d sends crossed the guard after the Stop at %s", stop.After-stop.Before, stamp(stop.Time))
		}
	}
	if name := t.Used.passes(t.Caps); name != "" {
		t.problem(verdict.Fail, "exercise.caps.%s was passed", name)
	}
	if n := len(t.sends); n > 0 && t.sends[n-1].at.Sub(t.sends[0].at) >= x.Caps.Duration.Duration {
		t.problem(verdict.Fail, "exercise.caps.duration was passed")
	}
	return t.Result, nil
}

func (t *tally) add(h *ledger.History) error {
	c := t.manifest.Charter
	var phase, number, turn int
	_, err := fmt.Sscanf(h.ID, idFormat, &phase, &number, &turn)
	if err != nil || h.Terms.Revision != t.revision || phase < 1 || phase > len(t.runs) || turn < 1 || turn > t.manifest.Phases[phase-1].Tasks {
		return fmt.Errorf("task %q, of revision %q, is not of the exercise in %s, whose revision is %s", h.ID, h.Terms.Revision, ManifestFile, t.revision)
	}
	run := t.runs[phase-1][number]
	if run == nil {
		run = &Run{
			Figures: Figures{Dispositions: map[string]int{}, Errors: map[string]int{}},
			Start:   h.Intake, trouble: trouble{charter: c, planned: t.manifest.Phases[phase-1].Tasks},
		}
		t.runs[phase-1][number] = run
	}
	misses, undecided := len(run.trouble.misses), run.Undecided
	var alive time.Duration
	if interrupted(h) {
		stretches, err := t.stretches()
		if err != nil {
			return err
		}
		alive = aliveFor(h, stretches)
		run.interrupt(h, alive)
	}
	run.add(h, alive)
	class := &run.interactive
	offline := strings.HasSuffix(h.ID, offlineSuffix)
	if offline {
		class = &run.offline
	}
	class.add(h, len(run.trouble.misses)-misses, run.Undecided-undecided)

	breach := func(broken bool, what string) {
		if broken && t.breaches[what] == "" {
			t.breaches[what] = h.ID
		}
	}
	task := c.Task
	deadline := task.DeadlineOf(offline)
	gate := deadline - task.Allowance.Duration - task.Validation.Duration - task.Margin.Duration
	breach(len(h.Attempts) > task.Calls*c.Retry.MaxAttempts, "was sent more often than retry.maxAttempts allows")
	breach(h.Releases > 1 || h.Again, "was delivered or released twice")
	for _, e := range h.Entries {
		breach(e.Kind == ledger.Release && h.Released && e.Elapsed >= deadline, "was released at or after its cutoff")
	}
	for i, a := range h.Attempts {
		s := &send{at: h.Sends[i].Time, input: a.Request.InputTokens, ceiling: int64(a.Request.MaxTokens)}
		breach(h.Sends[i].Elapsed >= gate, "was sent past the time gate")
		if cutoff := h.Intake.Add(deadline); a.Response != nil {
			s.usage = a.Response.Usage
		} else if cutoff.After(t.lastCutoff) {
			t.lastCutoff = cutoff
		}
		cost := s.cost(c)
		breach(cost.passes(s.worst(c)) != "", "used more than its worst case, so the caps cannot be relied on")
		if t.sends, t.Used = append(t.sends, s), t.Used.plus(cost); s.usage == nil {
			t.Unknown = t.Unknown.plus(cost)
		}
	}
	return nil
}

func (r *Run) interrupt(h *ledger.History, alive time.Duration) {
	if r.Interrupted++; h.Released {
		return
	}
	switch fateOf(h, alive, r.trouble.charter.Allocation.Queue > 0) {
	case missedAnyway:
		r.Missed++
		r.trouble.miss(h.Intake.Add(h.Terms.Deadline))
	case undecided:
		r.Undecided++
	case excused:
	}
}

// add takes a task that was never answered to have waited for as long as its process was alive.
func (r *Run) add(h *ledger.History, alive time.Duration) {
	disposition, _ := h.Disposition()
	r.Tasks++
	r.Dispositions[string(disposition)]++
	r.Attempts += len(h.Attempts)

	started, ended := alive, alive
	for _, e := range h.Entries {
		r.trouble.observe(&e.Event)
		switch e.Kind {
		case ledger.Start:
			started = e.Elapsed
		case ledger.Answer:
			ended = e.Elapsed
		}
		if e.Time.Before(r.Start) {
			r.Start = e.Time
		} else if e.Time.After(r.End) {
			r.End = e.Time
		}
	}
	if len(h.Sends) > 0 {
		if h.Answered {
			r.taskTimes = append(r.taskTimes, ended)
		}
		ended = h.Sends[0].Elapsed
	}
	r.QueueAge = max(r.QueueAge, ended-started)

	for _, a := range h.Attempts {
		switch reply := a.Response; {
		case reply == nil:
		case reply.Error != "":
			r.Errors[reply.Error]++
		case reply.Usage == nil:
			r.unmeasured++
		default:
			r.replies++
			r.Input += (float64(reply.Usage.Input+reply.Usage.CacheRead+reply.Usage.CacheWrite) - r.Input) / float64(r.replies)
			r.Output += (float64(reply.Usage.Output) - r.Output) / float64(r.replies)
		}
	}
}

func (r *Run) finish() {
	r.OnTime = float64(r.Dispositions[string(ledger.Accepted)]) / float64(r.Tasks)
	if n := len(r.taskTimes); n > 0 {
		slices.Sort(r.taskTimes)
		rank := func(q float64) time.Duration { return r.taskTimes[int(math.Ceil(q*float64(n)))-1] }
		r.TaskTime = load.Spread{P50: rank(0.5), P95: rank(0.95), P99: rank(0.99), Max: rank(1)}
	}
}
