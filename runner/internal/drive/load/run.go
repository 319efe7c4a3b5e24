// Package load offers one workload to a subject, through the real SDK and the
// inert Bedrock, and judges the figures against the charter's objective.
package load

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/files/trace"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// ProcessesAtOnce is how many copies of an application may run together. They mostly wait.
const ProcessesAtOnce = 6

// Bench is a charter and a subject, ready for any number of runs at once.
type Bench struct {
	Charter *schema.Charter
	Subject rig.Subject
	Seed    uint64
	// Trace is the charter's, if it has one.
	Trace *trace.Trace

	// Logs, if set, is asked where each run's logs go.
	Logs func(Job) logs.Sinks
	// Isolate, if set, makes each run elsewhere, in place of [Bench.Play].
	Isolate func(Job) (*tally.Result, error)
	// Offered counts the tasks of all runs so far.
	Offered atomic.Int64

	// latest spares the runs of one probe from each vetting the same charter.
	latest atomic.Pointer[resolution]
}

type resolution struct {
	set     []string
	charter *schema.Charter
	rows    *trace.Trace
}

// Job is one run: the bench's charter with Set applied, under one refill rule and one seed.
type Job struct {
	Set    []string `json:"set,omitempty"`
	Refill string   `json:"refill"`
	Seed   uint64   `json:"seed"`
}

// ofSweep is set for a run at another rate than the charter's own. The sweep decides what comes of it.
func (j Job) ofSweep() bool { return len(j.Set) > 0 }

// Open reads any trace. Of the options it uses the charter, the subject and the seed.
func Open(options rig.Options) (*Bench, error) {
	rows, err := workload.ReadTrace(options.Charter)
	return &Bench{Charter: options.Charter, Subject: options.Subject, Seed: options.Seed, Trace: rows}, err
}

// Plan gives the charter's own workload.
func (b *Bench) Plan() (*workload.Plan, error) { return b.PlanOf(nil) }

// PlanOf gives the workload with set applied.
func (b *Bench) PlanOf(set []string) (*workload.Plan, error) {
	c, rows, err := b.Resolve(set)
	if err != nil {
		return nil, err
	}
	return workload.Fit(c, rows, !b.Subject.StandsIn())
}

// RealTime is about how long a run of the given duration takes, and 0 on the virtual clock.
func (b *Bench) RealTime(duration time.Duration) time.Duration {
	if !b.Subject.Clock().Waits() {
		return 0
	}
	return duration + b.Charter.Task.DeadlineOf(true)
}

// Run offers the workload under each refill rule that the charter needs, and
// returns the worst result. t only lends its virtual clock. If ctx ends, the tasks
// already offered are seen through and the result is partial. Every error is bad input.
func (b *Bench) Run(ctx context.Context, t *testing.T) (*tally.Result, error) {
	plan, err := b.Plan()
	if err != nil {
		return nil, err
	}
	refills := b.Charter.Refills()
	if problems := objective.NoQuota(b.Charter); problems != nil {
		return b.Unrun(Job{Refill: refills[0], Seed: b.Seed}, problems...), nil
	}
	var jobs []Job
	for _, refill := range refills {
		jobs = append(jobs, Job{Refill: refill, Seed: b.Seed})
	}
	// All at once if memory allows, so that an interrupt leaves each rule about as far on.
	results, err := b.each(ctx, t, jobs, len(jobs))
	if err != nil {
		return nil, err
	}

	worst := tally.Worst(results)
	for _, r := range results {
		worst.Refills = append(worst.Refills, tally.Brief{Refill: r.Refill, Verdict: r.Verdict, OnTime: r.OnTime})
	}
	worst.Assumptions = append(Assumptions(b.Charter, b.Subject), plan.Notes...)
	return worst, nil
}

// Each makes the runs side by side, and returns their results in order.
func (b *Bench) Each(ctx context.Context, t *testing.T, jobs []Job) ([]*tally.Result, error) {
	return b.each(ctx, t, jobs, b.Subject.Clock().AtOnce(ProcessesAtOnce))
}

func (b *Bench) each(ctx context.Context, t *testing.T, jobs []Job, atOnce int) ([]*tally.Result, error) {
	for i, job := range jobs {
		if i > 0 && slices.Equal(job.Set, jobs[i-1].Set) {
			continue
		}
		plan, err := b.PlanOf(job.Set)
		if err != nil {
			return nil, err
		}
		atOnce = min(atOnce, plan.Crowd(!b.Subject.StandsIn()).SideBySide())
	}
	results := make([]*tally.Result, len(jobs))
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i, job := range jobs {
		group.Go(func() (err error) {
			if b.Isolate != nil {
				results[i], err = b.Isolate(job)
			} else {
				results[i], err = b.Play(ctx, t, job)
			}
			return err
		})
	}
	return results, group.Wait()
}

// Unrun is the result of a job that the problems kept from giving any figures.
func (b *Bench) Unrun(job Job, problems ...verdict.Finding) *tally.Result {
	return &tally.Result{
		Verdict: verdict.Worst(problems).Worse(verdict.Unverified), Basis: tally.Simulated, Subject: b.Subject.Name(),
		Seed: job.Seed, Refill: job.Refill,
		Figures: tally.NewSum().Total(), Routes: []tally.Route{}, Timeline: []tally.Step{}, Checks: objective.Checks{},
		Broken: map[rules.Rule]int{}, Violations: []rules.Violation{}, Problems: problems,
		Assumptions: Assumptions(b.Charter, b.Subject),
	}
}

// Resolve gives the charter that set makes of the bench's, and its trace.
func (b *Bench) Resolve(set []string) (c *schema.Charter, rows *trace.Trace, err error) {
	if len(set) == 0 {
		return b.Charter, b.Trace, nil
	}
	if r := b.latest.Load(); r != nil && slices.Equal(r.set, set) {
		return r.charter, r.rows, nil
	}
	c, err = b.Charter.Set(set...)
	if err != nil {
		return nil, nil, err
	}
	rows = b.Trace
	if reading(c) != reading(b.Charter) {
		rows, err = workload.ReadTrace(c)
		if err != nil {
			return nil, nil, err
		}
	}
	b.latest.Store(&resolution{slices.Clone(set), c, rows})
	return c, rows, nil
}

// reading is all that decides a trace's rows.
func reading(c *schema.Charter) (t schema.Trace) {
	if c.Workload != nil && c.Workload.Traced() {
		t = *c.Workload.Trace
		t.Scale = 0
		t.Repeat = 0
	}
	return t
}

// Play makes one run in this process. Its result lists no assumptions.
func (b *Bench) Play(ctx context.Context, t *testing.T, job Job) (r *tally.Result, err error) {
	resolved, rows, err := b.Resolve(job.Set)
	if err != nil {
		return nil, err
	}
	c := *resolved
	c.Service.Refill = job.Refill
	plan, err := workload.New(&c, rows)
	if err != nil {
		return nil, err
	}

	var sinks logs.Sinks
	if b.Logs != nil {
		sinks = b.Logs(job)
	}
	// An interrupt cuts a start short. After that it only ends the arrivals, since a
	// task that was cut off could not be told from one that the subject lost.
	running, cancel := context.WithCancel(context.Background())
	defer cancel()
	detach := context.AfterFunc(ctx, cancel)
	start := func(options rig.Options) (*rig.Rig, error) {
		defer detach()
		if job.ofSweep() {
			options.OtherRefills = slices.DeleteFunc(resolved.Refills(), func(r string) bool { return r == job.Refill })
		}
		return rig.Start(running, options)
	}
	leak := b.Subject.Clock().Enter(t, func() { r, err = b.play(ctx, &c, plan, job.Seed, sinks, start) })
	if sinks.Close != nil {
		err = errors.Join(err, sinks.Close())
	}
	if err != nil {
		return nil, err
	}
	if leak != "" {
		r.Find(verdict.Fail, "%s", leak)
	}
	if r.TooBusy != "" && !job.ofSweep() {
		r.Find(verdict.Unverified, "%s", r.TooBusy)
	}
	r.Basis = tally.Simulated
	r.Subject = b.Subject.Name()
	r.Seed = job.Seed
	r.Refill = job.Refill
	r.FromRequest = !c.TellsIntake()
	r.Judge(&c, plan.Duration)
	return r, nil
}

func (b *Bench) play(
	ctx context.Context, c *schema.Charter, plan *workload.Plan, seed uint64, sinks logs.Sinks,
	start func(rig.Options) (*rig.Rig, error),
) (*tally.Result, error) {
	options := rig.Options{Charter: c, Subject: b.Subject, Seed: seed, Ledger: sinks.Ledger}
	counts := tally.New(c, options.Terms(), plan.Duration)
	options.Wire = counts.Observe
	options.Retire = counts.Retire
	if sinks.Wire != nil {
		options.Wire = func(e *wire.Event) {
			counts.Observe(e)
			sinks.Wire(e)
		}
	}
	run, err := start(options)
	if err != nil {
		return nil, err
	}

	lasted, lag := b.offer(ctx, run, c, plan, seed)
	run.Finish()
	if err := run.Refusal(); err != nil {
		return nil, err
	}
	r := counts.Result(lasted)
	run.Inspect(r.TakeBreaches)
	b.takeCompute(r, run, plan)
	r.AnyRefill = run.Bedrock.AnyRefill()
	r.Notes = append(r.Notes, run.Notices()...)
	for _, fault := range run.Faults() {
		r.Find(verdict.Fail, "%s", fault)
	}
	if b.Subject.Clock().Waits() && lag > 4*run.Tolerance() {
		r.Find(verdict.Unverified,
			"this machine fell %v behind the workload, so the subject met less load than was planned", text.Round(lag))
	}
	if output := run.Output(); output != "" && r.Soundness() != verdict.Pass {
		r.Notes = append(r.Notes, "the subject's last output:\n"+output)
	}
	if c.Task.Overhead.Duration > 0 && !run.Can().Intake {
		r.Notes = append(r.Notes, fmt.Sprintf("the subject is not told that task.overhead has used %v of each deadline",
			c.Task.Overhead))
	}
	return r, nil
}

// takeCompute adds what the subject's computing means for the run.
func (b *Bench) takeCompute(r *tally.Result, run *rig.Rig, plan *workload.Plan) {
	// Below this a Go subject's is left out, so that a seed gives the same bytes.
	const notable = 10 * time.Millisecond
	if b.Subject.IsProcess() || run.Compute() >= notable {
		r.Compute = run.Compute()
	}
	if why := run.Uncounted(); why != "" {
		r.Find(verdict.Unverified, "%s", why)
	}
	rate := r.Rate()
	for _, phase := range plan.Phases {
		rate = max(rate, phase.Rate)
	}
	r.TooBusy = run.TooBusy(rate)
}

// offer returns how long tasks kept arriving, and the furthest that one was behind its time.
func (b *Bench) offer(
	ctx context.Context, run *rig.Rig, c *schema.Charter, plan *workload.Plan, seed uint64,
) (lasted, lag time.Duration) {
	var conditions []bedrock.Condition
	for _, p := range plan.Phases {
		conditions = append(conditions, bedrock.Condition{
			From:           p.Start,
			Slowdown:       p.Slowdown,
			CapacityErrors: p.CapacityErrors,
			Outage:         p.Outage,
		})
	}
	run.Bedrock.SetConditions(conditions)

	for a := range plan.Arrivals(seed) {
		if !run.Reach(ctx, a.At) {
			return min(run.Now(), a.At), lag
		}
		lag = max(lag, run.Now()-a.At)
		run.Bedrock.SetSize(a.ID, bedrock.Size{
			Output:     a.Output,
			CacheRead:  a.CacheRead,
			CacheWrite: a.CacheWrite,
			Invalid:    a.Invalid,
		})
		run.Offer(rig.Arrival{
			ID: a.ID, Input: a.Input, CacheRead: a.CacheRead, Queued: c.Task.Overhead.Duration,
			Check: c.Task.Validation.Duration,
			Slice: a.Slice, Phase: a.Phase, Offline: a.Offline,
		})
		b.Offered.Add(1)
	}
	return plan.Duration, lag
}
