// Package check makes every offline run of a charter, and keeps the evidence
// and the record in one folder.
package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/explore"
	"github.com/cutoff/cutoff/runner/internal/drive/load"
	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/drive/sweep"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// What the zero [Options] mean.
const (
	DefaultOut       = "cutoff-out"
	DefaultValidity  = 30 * 24 * time.Hour
	DefaultTimeLimit = 30 * time.Minute
	DefaultSchedules = 2000
	// A process is started afresh for each schedule.
	DefaultProcessSchedules  = 200
	DefaultRealTimeSchedules = 8
)

// Options say how much to run, and where the result goes.
type Options struct {
	// Out is the folder, which must be new, empty, or an earlier check's.
	Out string
	// ValidFor is how long the record lasts.
	ValidFor time.Duration
	// Sweep, if nil, means a sweep unless the subject runs in real time.
	Sweep *bool
	// Seeds and Tasks size the sweep, as in cutoff sweep.
	Seeds, Tasks int
	// Schedules is how many to explore. 0 means the default, and a negative number none.
	Schedules int
	// Without leaves any of "redelivery", "stop" and "order" out of the exploration.
	Without []string
	// TimeLimit refuses a check in real time that is expected to take longer.
	TimeLimit time.Duration
}

// Check is one run of everything. Suite and Bench have the spec's charter and subject.
type Check struct {
	Options
	Spec    rig.Spec
	Scripts []string
	Suite   *script.Suite
	Bench   *load.Bench
	// Play and Explore, if set, do that work in another process.
	Play    func(LoggedJob) (*tally.Result, error)
	Explore func(explore.Bounds) (*explore.Summary, error)
	// Tell, if set, gets each stage as it starts, and Announce how long a process will take.
	Tell     func(stage string)
	Announce func(time.Duration)

	ctx     context.Context
	t       *testing.T
	dir     string
	binding *evidence.Binding
	midway  *evidence.Binding
	runs    evidence.Runs
	record  record.Record
	outcome Outcome
}

// Outcome is the record, and what is told but never stored, since it may quote the subject.
type Outcome struct {
	Record *record.Record
	// Details has the full account of each script that did not pass.
	Details []*script.Result
	// Warnings are the findings of the charter's arithmetic that do not rule success out.
	Warnings []string
}

// ErrInterrupted means that nothing was written.
var ErrInterrupted = errors.New("the check was interrupted, so nothing was written and any earlier output is as it was")

// Run replaces the output folder, unless it returns an error. t only lends its virtual clock.
func (c *Check) Run(ctx context.Context, t *testing.T) (*Outcome, error) {
	c.ctx = ctx
	c.t = t
	c.Suite.OneClock = true
	asked := *c
	return rig.WithFallBack(&c.Bench.Subject, func() (*Outcome, error) {
		if c.dir != "" {
			c.tell("starting again in real time")
		}
		// A record is of one clock, and real time has smaller defaults.
		*c = asked
		c.Suite.Subject = c.Bench.Subject
		return c.run()
	})
}

func (c *Check) run() (*Outcome, error) {
	ctx := c.ctx
	if err := c.plan(); err != nil {
		return nil, err
	}
	draft, err := evidence.NewDraft(c.Out)
	if err != nil {
		return nil, err
	}
	defer draft.Discard()
	c.dir = draft.Dir

	for _, stage := range []func() error{
		c.bind, c.runScripts, c.bindMidway, c.explore, c.runLoads, c.sweep, c.bindAgain,
	} {
		if err := stage(); ctx.Err() != nil {
			return nil, ErrInterrupted
		} else if err != nil {
			return nil, err
		}
	}
	c.tell("judging the evidence")
	c.describe(draft)
	if err := c.runs.Write(c.dir); err != nil {
		return nil, err
	}
	if err := Publish(c.dir, &c.record); err != nil {
		return nil, err
	}
	if ctx.Err() != nil {
		return nil, ErrInterrupted
	}
	if err := c.blameDisk(); err != nil {
		return nil, err
	}
	c.outcome.Record = &c.record
	return &c.outcome, draft.Commit()
}

func (c *Check) tell(stage string) {
	if c.Tell != nil {
		c.Tell(stage)
	}
}

// hasWorkload is false for a charter that gives no load to run, which is held evidence and not bad input.
func (c *Check) hasWorkload() bool { return c.Bench.Charter.Workload != nil }

// plan fills in the defaults, and refuses what it can before any time is spent.
func (c *Check) plan() error {
	waits := c.Bench.Subject.Clock().Waits()
	c.Out = cmp.Or(c.Out, DefaultOut)
	c.ValidFor = cmp.Or(c.ValidFor, DefaultValidity)
	c.TimeLimit = cmp.Or(c.TimeLimit, DefaultTimeLimit)
	c.Sweep = new(*cmp.Or(c.Sweep, new(!waits)) && c.hasWorkload() && c.Bench.Charter.Objective != nil)
	if waits {
		c.Schedules = cmp.Or(c.Schedules, DefaultRealTimeSchedules)
	} else if c.Bench.Subject.IsProcess() {
		c.Schedules = cmp.Or(c.Schedules, DefaultProcessSchedules)
	}
	c.Schedules = cmp.Or(c.Schedules, DefaultSchedules)
	if c.ValidFor < 0 || c.TimeLimit < 0 {
		return errors.New("the record's validity and the time limit must be above zero")
	}

	var wait time.Duration
	if c.hasWorkload() {
		plan, err := c.Bench.Plan()
		if err != nil {
			return err
		}
		wait = c.Bench.RealTime(plan.Duration)
	}
	if *c.Sweep {
		sweeping, err := sweep.RealTime(c.Bench, sweep.Options{Seeds: c.Seeds, Tasks: c.Tasks})
		if err != nil {
			return err
		}
		wait += sweeping
	}
	if !waits {
		return nil
	}
	// Scripts, and families of four schedules, run a dozen at a time. Each lasts a few deadlines.
	waves := (len(c.Suite.Sources)+11)/12 + 4*((max(c.Schedules, 0)+47)/48)
	wait += time.Duration(waves) * (c.Bench.RealTime(3*c.Bench.Charter.Task.Deadline.Duration) + 2*time.Second)
	if wait > c.TimeLimit {
		return fmt.Errorf("checking %s would take about %s of real time, over the limit of %s: "+
			"shorten workload.duration, or raise --time-limit. It runs in real time since %s",
			c.Bench.Subject.Name(), text.Span(wait), text.Span(c.TimeLimit), c.Bench.Subject.RealTime)
	}
	if c.Announce != nil {
		c.Announce(wait)
	}
	return nil
}

func (c *Check) bind() (err error) {
	charter := c.Bench.Charter
	c.binding, err = evidence.Bind(c.Spec, charter, c.Scripts, nil)
	if err != nil {
		return err
	}
	b := c.binding
	b.MarkDefaults(charter)
	c.runs = evidence.Runs{Charter: b.Charter, Subject: b.Subject, Unmatched: b.Unmatched}
	c.runs.Subject.Virtual = c.Bench.Subject.IsProcess() && !c.Bench.Subject.Clock().Waits()
	for _, f := range charter.Findings() {
		if f.Fatal {
			c.runs.Fatal = append(c.runs.Fatal, b.Message(f.Field+": "+f.Message))
		} else {
			c.outcome.Warnings = append(c.outcome.Warnings, f.String())
		}
	}
	return nil
}

// bindMidway is what tells the application's own writing, which goes on, from an edit.
func (c *Check) bindMidway() (err error) {
	c.midway, err = evidence.Bind(c.Spec, c.Bench.Charter, c.Scripts, nil)
	return err
}

// bindAgain finds what changed under the runs, which then show neither the old nor the new.
func (c *Check) bindAgain() error {
	charter, err := c.Spec.Load()
	if err != nil {
		return err
	}
	now, err := evidence.Bind(c.Spec, charter, c.Scripts, nil)
	if err != nil {
		return err
	}
	inputs, files := c.binding.Settle(c.midway, now)
	c.runs.Moved = slices.Concat(inputs, files)
	c.runs.MovedFiles = files
	c.runs.Sources = c.binding.Sources
	c.runs.Written = c.binding.Written
	c.runs.Exports = now.Exports
	c.outcome.Warnings = append(c.outcome.Warnings, gate.WrittenNote(c.runs.Written)...)
	return nil
}

// describe fills in all of the record that the evidence does not give.
func (c *Check) describe(draft *evidence.Draft) {
	r := &c.record
	charter := c.binding.Charter
	file := c.Bench.Charter.File
	r.Created = time.Now().UTC().Truncate(time.Second)
	r.Tool = evidence.ToolVersion()
	r.Charter = evidence.Relative(draft.Out, file)
	for _, path := range c.Scripts {
		r.Scripts = append(r.Scripts, evidence.Relative(filepath.Dir(file), path))
	}
	r.Task = charter.Task.Name
	r.Subject = c.binding.Name
	r.Seed = c.Spec.Seed
	r.Inputs = c.binding.Inputs
	r.Challenges = charter.Challenges
	r.Route = charter.Route.WireModel() + " in " + charter.Route.Region
	r.Promise = load.Within(c.Bench.Charter)
	if charter.Objective != nil {
		r.Promise = text.Percent(charter.Objective.OnTime) + " " + r.Promise
	}
	if r.Assumptions == nil {
		r.Assumptions = load.Assumptions(charter, c.Bench.Subject)
	}
	r.Decision.Expires = r.Created.Add(c.ValidFor)
	if draft.Earlier != nil {
		r.Decision.LastSupported = draft.Earlier.Decision.LastSupported
	}
}

// Publish judges the evidence in dir, fills the record in from it, and writes the record and its reports there.
func Publish(dir string, r *record.Record) error {
	runs, err := evidence.ReadRuns(dir)
	if err != nil {
		return err
	}
	a, err := gate.Assess(dir, runs, r)
	if err != nil {
		return err
	}
	d := a.Decision
	d.Expires = r.Decision.Expires
	d.LastSupported = r.Decision.LastSupported
	if d.Kind == record.Bounded {
		d.LastSupported = &record.Supported{
			Configuration: r.Configuration(),
			Created:       r.Created,
			Expires:       d.Expires,
			Rate:          d.Rate,
		}
	}
	r.Results = a.Results
	r.Checks = a.Checks
	r.Decision = d
	r.Worksheet = worksheet(dir, runs, r)
	if err := report.WriteAll(dir, r); err != nil {
		return err
	}
	return evidence.Seal(dir, r)
}

// Timelines tells in full of each script that did not pass.
func (o *Outcome) Timelines() string {
	var text strings.Builder
	for _, r := range o.Details {
		fmt.Fprintf(&text, "%s %q\n%s\n\n", r.Verdict, r.Name, script.Style{}.Details(r))
	}
	return text.String()
}
