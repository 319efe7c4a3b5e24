package exercise

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Judge works out an exercise's result from its manifest and ledger alone.
func Judge(folder string) (*Result, error) {
	m, err := ReadManifest(folder)
	if err != nil {
		return nil, err
	}
	return m.Judge(folder)
}

// reading builds a result from a ledger's tasks.
type reading struct {
	*Result
	manifest *Manifest
	revision string
	terms    rules.Terms
	// runs has each phase's runs by number.
	runs []map[int]*Run
	// breaches has the first of each kind.
	breaches map[string]string
	// stretches takes another pass over the ledger, which only an interrupted task needs.
	stretches func() ([]stretch, error)
}

// Judge works out the result from the ledger in folder.
func (m *Manifest) Judge(folder string) (*Result, error) {
	path := filepath.Join(folder, LedgerFile)
	r := &reading{
		Result:    NewResult(m),
		manifest:  m,
		revision:  m.Revision(),
		terms:     feed.Terms(m.Charter, 0),
		breaches:  map[string]string{},
		stretches: sync.OnceValues(func() ([]stretch, error) { return readStretches(path) }),
	}
	// The envelope keeps validation and margin in hand even where there is no allowance.
	r.terms.Reserve = m.Charter.Task.Reserve()
	for range m.Phases {
		r.runs = append(r.runs, map[int]*Run{})
	}

	totals, err := ledger.Replay{Visit: r.add, Keep: func(string) bool { return true }}.Files(path)
	if err == nil && len(totals.Partial) > 0 {
		err = errors.New("its earlier events are missing")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: the ledger cannot say what the exercise has used: %w", folder, err)
	}
	r.Unread = false
	r.Start = totals.First
	r.End = totals.Last
	r.Stops = totals.Stops
	slices.SortFunc(r.Sends, func(a, b *Send) int { return a.At.Compare(b.At) })

	for i := range m.Phases {
		r.Phases = append(r.Phases, r.judgePhase(i))
	}
	for _, kind := range slices.Sorted(maps.Keys(r.breaches)) {
		r.Find(verdict.Fail, "%s", r.breaches[kind])
	}
	r.judgeStops()
	r.judgeCaps()
	return r.Result, nil
}

func (r *reading) judgeStops() {
	for _, stop := range r.Stops {
		stop.Ledger = LedgerFile
		if crossed := stop.After - stop.Before; crossed > 0 {
			r.Find(verdict.Fail, "%d sends crossed the guard after the Stop at %s", crossed, text.Stamp(stop.Time))
		}
	}
}

func (r *reading) judgeCaps() {
	if name := r.Used.Passes(r.Caps); name != "" {
		r.Find(verdict.Fail, "exercise.caps.%s was passed", name)
	}
	if len(r.Sends) == 0 {
		return
	}
	lasted := r.Sends[len(r.Sends)-1].At.Sub(r.Sends[0].At)
	if lasted >= r.manifest.Charter.Exercise.Caps.Duration.Duration {
		r.Find(verdict.Fail, "exercise.caps.duration was passed")
	}
}

func (r *reading) breach(kind, message string) { r.breaches[kind] = cmp.Or(r.breaches[kind], message) }

func (r *reading) add(h *ledger.History) error {
	run, err := r.runOf(h)
	if err != nil {
		return err
	}
	var alive time.Duration
	if interrupted(h) {
		stretches, err := r.stretches()
		if err != nil {
			return err
		}
		alive = aliveFor(h, stretches)
	}

	task, violations := feed.History(h, r.terms, strings.HasSuffix(h.ID, offlineSuffix))
	for _, v := range violations {
		r.breach(string(v.Rule), v.Summary())
	}
	if h.Again {
		r.breach("again", fmt.Sprintf("task %s was delivered twice", h.ID))
	}
	run.sum.Add(task, &r.terms, alive)
	run.add(h, task, alive)
	r.charge(h, h.Intake.Add(task.Deadline()))
	return nil
}

// runOf finds or begins the run that a task's ID names.
func (r *reading) runOf(h *ledger.History) (*Run, error) {
	var phase, number, turn int
	_, err := fmt.Sscanf(h.ID, idFormat, &phase, &number, &turn)
	phases := r.manifest.Phases
	planned := err == nil && phase >= 1 && phase <= len(phases) && turn >= 1 && turn <= phases[phase-1].Tasks
	if !planned || h.Terms.Revision != r.revision {
		const format = "task %q, of revision %q, is not of the exercise in %s, whose revision is %s"
		return nil, fmt.Errorf(format, h.ID, h.Terms.Revision, ManifestFile, r.revision)
	}
	runs := r.runs[phase-1]
	if runs[number] == nil {
		trouble := NewTrouble(r.manifest.Charter, phases[phase-1].Tasks)
		runs[number] = &Run{Start: h.Intake, sum: tally.NewSum(), trouble: trouble}
	}
	return runs[number], nil
}

// charge counts a task's attempts against the caps.
func (r *reading) charge(h *ledger.History, cutoff time.Time) {
	c := r.manifest.Charter
	for i, a := range h.Attempts {
		s := &Send{At: h.Sends[i].Time, Input: a.Request.InputTokens, Ceiling: int64(a.Request.MaxTokens)}
		if a.Response != nil {
			s.Usage = a.Response.Usage
		} else if cutoff.After(r.LastCutoff) {
			r.LastCutoff = cutoff
		}
		cost := s.Cost(c)
		if cost.Passes(s.Worst(c)) != "" {
			r.breach("worst case",
				fmt.Sprintf("task %s used more than its worst case, so the caps cannot be relied on", h.ID))
		}
		r.Sends = append(r.Sends, s)
		r.Used = r.Used.Plus(cost)
		if s.Usage == nil {
			r.Unknown = r.Unknown.Plus(cost)
		}
	}
}
