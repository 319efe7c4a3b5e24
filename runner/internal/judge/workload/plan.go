// Package workload turns a charter's workload into arrivals. They are open: when
// each comes is fixed by the seed alone, so a slow system does not slow its own
// load. The package keeps no clock, and serves the virtual and the real one alike.
package workload

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/trace"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// Limits on one run.
const (
	MaxTasks = 1_000_000_000
	// MaxDuration keeps a run well inside the range of a virtual clock.
	MaxDuration = 100 * 365 * 24 * time.Hour
)

// DefaultDuration is that of a workload which has no duration, phases or trace.
const DefaultDuration = time.Hour

// Plan is a workload that can be run. It never changes, so any number of runs may share it.
type Plan struct {
	// Phases is never empty. A workload that has none is one phase with no name.
	Phases []Phase
	// Duration is how long tasks keep arriving.
	Duration time.Duration
	// Tasks is how many are expected.
	Tasks float64
	// Notes say how the workload was understood.
	Notes []string

	mix []schema.Slice
	// weights holds the running sums of the mix's weights.
	weights []float64
	trace   *trace.Trace
	scale   float64
	repeat  int
	caching bool
	// crowd is worked out only if it is asked for, since that passes over a whole trace and most plans are of one run.
	crowd func() Crowd
}

// ReadTrace reads the charter's trace. It returns nil if there is none.
func ReadTrace(c *schema.Charter) (*trace.Trace, error) {
	if c.Workload == nil || !c.Workload.Traced() {
		return nil, nil
	}
	t := c.Workload.Trace
	path := t.File
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(c.File), path)
	}
	return trace.ReadFile(path, trace.Options{
		Columns: trace.Columns(t.Columns), TimeUnit: t.TimeUnit, TimeFormat: t.TimeFormat, Decimal: t.Decimal,
		Model: t.Model, Failed: t.Failed, Cached: t.Cached,
	})
}

// New makes the plan from what [ReadTrace] gave. Every error is bad input.
func New(c *schema.Charter, rows *trace.Trace) (*Plan, error) {
	p := &Plan{caching: c.Route.Caching}
	var err error
	switch w := c.Workload; {
	case w == nil || rows == nil && len(w.Mix) == 0:
		err = errors.New(`there is no workload to offer: add one such as ` +
			`workload: {rate: 60, mix: [{name: "summary", input: 2000, output: 600}]}, or give --trace FILE`)
	case rows != nil:
		err = p.replay(w, rows)
	default:
		err = p.generate(c)
	}
	if err == nil && p.Tasks > MaxTasks {
		err = fmt.Errorf("the workload has about %.3g tasks, past the limit of %d: shorten it", p.Tasks, MaxTasks)
	}
	if err == nil {
		err = p.checkOverlap(c.Workload.RunsPerDay)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.File, err)
	}
	p.crowd = sync.OnceValue(func() Crowd { return p.estimateCrowd(c) })
	return p, nil
}

// checkOverlap refuses runs that would add their rates, which one run does not show.
func (p *Plan) checkOverlap(runsPerDay float64) error {
	const day = 24 * time.Hour
	if runsPerDay*float64(p.Duration) <= float64(day+time.Second) {
		return nil
	}
	return fmt.Errorf("workload.runsPerDay is %g, but the workload lasts %s, so its runs would overlap: "+
		"remove runsPerDay, and give the rate of them all together",
		runsPerDay, text.Span(p.Duration))
}

var errTooLong = errors.New("the workload lasts more than the limit of 100 years")

func (p *Plan) layOut(w *schema.Workload, duration time.Duration) error {
	p.Phases = Phases(w, duration)
	p.Duration = p.Phases[len(p.Phases)-1].End()
	if p.Duration > MaxDuration {
		return errTooLong
	}
	return nil
}

func (p *Plan) generate(c *schema.Charter) error {
	w := c.Workload
	if err := p.layOut(w, cmp.Or(w.Duration.Duration, DefaultDuration)); err != nil {
		return err
	}
	for i, phase := range p.Phases {
		switch empty := phase.Rate == 0 && phase.RampTo == 0 && phase.Burst == 0; {
		case empty && len(w.Phases) == 0:
			return errors.New("workload.rate is not set: give the tasks a minute there, or with --rate")
		case empty:
			return fmt.Errorf("workload.phases.%d has no tasks: give it a rate or a burst, or set workload.rate", i)
		}
		p.Tasks += phase.expected(phase.Duration.Duration) + float64(phase.Burst)
	}

	p.mix = w.Mix
	var sum float64
	for _, slice := range w.Mix {
		sum += slice.Weight
		p.weights = append(p.weights, sum)
	}
	p.note(true, "tasks arrive at random (Poisson), whatever the system is doing")
	p.note(len(w.Phases) == 0 && w.Duration.Duration == 0, "the run lasts an hour, since workload.duration is not set")
	p.noteCache(slices.ContainsFunc(w.Mix, func(s schema.Slice) bool { return s.Cache != schema.Cache{} }))
	return nil
}

func (p *Plan) replay(w *schema.Workload, rows *trace.Trace) error {
	p.trace = rows
	p.scale = w.Trace.Scale
	p.repeat = w.Trace.Repeat
	for i, phase := range w.Phases {
		if phase.Rate > 0 || phase.RampTo > 0 || phase.Burst > 0 {
			return fmt.Errorf("workload.phases.%d sets a rate or a burst, but the trace has its own arrivals", i)
		}
	}
	if float64(Period(rows))*float64(p.repeat)/p.scale > float64(MaxDuration) {
		return errTooLong
	}
	last := p.rowTime(p.repeat-1, rows.Duration())
	if err := p.layOutTrace(w, last+1); err != nil {
		return err
	}
	p.Tasks = float64(rows.Len()) * float64(p.repeat) * min(float64(p.Duration)/float64(last+1), 1)

	p.note(true, "arrivals and sizes are those of %s, with %d rows", filepath.Base(w.Trace.File), rows.Len())
	p.Notes = append(p.Notes, rows.Notes()...)
	p.note(p.scale != 1, "the trace's times are divided by %g", p.scale)
	p.note(p.repeat > 1, "the trace is played %d times", p.repeat)
	p.note(p.Duration <= last, "the trace is cut at %v of %v", p.Duration, last.Round(time.Second))
	cached := false
	for row := range rows.All() {
		cached = cached || row.CacheRead+row.CacheWrite > 0
	}
	p.noteCache(cached)
	return nil
}

// layOutTrace makes the run as long as the trace, unless the charter asks to cut it.
// Idle time after its last row would only flatter its mean rate.
func (p *Plan) layOutTrace(w *schema.Workload, whole time.Duration) error {
	declared := Phases(w, cmp.Or(w.Duration.Duration, whole))
	end := declared[max(len(w.Phases), 1)-1].End()
	switch {
	case end >= whole, len(w.Phases) > 0 && !w.Trace.Cut:
		end = whole
	case !w.Trace.Cut:
		return fmt.Errorf("workload.duration is %s, but the trace lasts %s: "+
			"remove the duration to play all of it, or set workload.trace.cut: true",
			text.Span(end), text.Span(whole))
	}
	p.Phases = Phases(w, end)
	p.Duration = end
	for i, phase := range p.Phases {
		if phase.Start >= end {
			return fmt.Errorf("workload.phases.%d starts after the trace has ended, at %s: "+
				"shorten the phases, or set workload.trace.repeat", i, text.Span(end))
		}
	}
	return nil
}

// Period is the time from a trace's first row to that of its next playing, which follows after the mean gap.
func Period(rows *trace.Trace) time.Duration {
	return rows.Duration() + rows.Duration()/time.Duration(max(rows.Len()-1, 1))
}

func (p *Plan) rowTime(playing int, at time.Duration) time.Duration {
	if playing == 0 && p.scale == 1 {
		return at
	}
	return time.Duration((float64(playing)*float64(Period(p.trace)) + float64(at)) / p.scale)
}

func (p *Plan) note(applies bool, format string, args ...any) {
	if applies {
		p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
	}
}

func (p *Plan) noteCache(used bool) {
	p.note(used && !p.caching, "cached tokens count as plain input, since route.caching is false")
	p.note(used && p.caching, "cache reads are an opening that a slice's prompts share; "+
		"one costs no quota if an earlier request wrote it behind a cache point, with the same text around it")
}

// Replaying gives the overrides that put the trace at path in place of a charter's own arrivals.
func Replaying(path string) ([]string, error) {
	path, err := filepath.Abs(path)
	quoted, _ := json.Marshal(path) // a string always marshals
	return []string{
		"workload.rate=null", "workload.duration=null", "workload.phases=null", "workload.trace.file=" + string(quoted),
	}, err
}
