// Package explore searches for the failures that nobody scripted, and shrinks
// each to a script.
//
// Schedules come in families. The first of a family is drawn from the charter, and
// each of the rest changes the one before, aimed at the instants that its run
// showed. A family depends only on the seed and its own number, so families can
// be split among cores, processes and machines without changing what is found.
package explore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// The schedules that are run if no bound is given.
const (
	DefaultSchedules = 10_000
	// A process is started afresh for each.
	DefaultProcessSchedules  = 200
	DefaultRealTimeSchedules = 48
)

const (
	// processesAtOnce is above the number of cores, since an app under test mostly waits.
	processesAtOnce = 12
	// shrinkTime is seldom reached but by a process, or by a subject that hangs.
	shrinkTime = 3 * time.Minute
)

// Bounds say how much to explore. The zero value is the default number of schedules, whole.
type Bounds struct {
	// Schedules counts those of all shards together.
	Schedules int
	// Time, if set, ends the search once it has passed, or at Schedules if that comes first.
	Time time.Duration
	// Shard is "I/N", for the Ith of N parts.
	Shard string
	// Without lists [Omissions].
	Without []string
}

// Explorer explores one subject under one charter.
type Explorer struct {
	// Options give the charter, the subject and the seed, and serve to run a script that is found.
	script.Options
	Bounds
	// Isolate, if set, must have each job done by [Explorer.Do] in a process of its own.
	Isolate func(Job) (Report, error)
	// Progress, if set, is told the count of schedules now and then, one call at a time.
	Progress func(schedules int)
	// Found, if set, is told of a failure before it is shrunk.
	Found func(check string, schedule int)

	// audit, if set, plays each schedule, so that tests can add checks.
	audit func(context.Context, *testing.T, *boundaries, *Schedule, rig.Options) *run
}

// Run explores until a bound or the first failure. t only lends its virtual
// clock. An error means bad input.
func (e *Explorer) Run(ctx context.Context, t *testing.T) (*Summary, error) {
	plan, err := e.plan()
	if err != nil {
		return nil, err
	}
	// One healthy task shows what the subject can do, and that it works at all.
	first := e.job(ctx, t, Job{Play: &Schedule{Steady: true, Healthy: 1}})
	total := first
	if first.Finding == nil {
		total = e.search(ctx, t, plan, first.Can)
	}
	boundaries := newBoundaries(e.Charter, e.Subject, first.Can, e.Without)
	summary := e.summarise(boundaries, &total)

	switch f := total.Finding; {
	case f != nil && f.refusal != nil:
		return nil, f.refusal
	case f != nil && f.Check != "":
		summary.Verdict = verdict.Fail
		summary.Failure = e.explain(ctx, t, boundaries, first.Can, f)
		if ctx.Err() != nil && !summary.Failure.Repeats {
			summary.Reason = "interrupted before the script could be shrunk and checked"
		}
	case f != nil:
		summary.unverified(fmt.Sprintf("schedule %d could not be judged: %s", f.Schedule.Number, f.Detail))
	case ctx.Err() != nil:
		summary.unverified("the exploration was interrupted")
	case total.Schedules == 0:
		summary.unverified("no schedule was run")
	case total.Sends == 0:
		summary.unverified("no schedule reached the endpoint")
	}
	return summary, nil
}

// plan says which families to run.
type plan struct {
	shard, shards, schedules int
}

func (e *Explorer) plan() (plan, error) {
	p := plan{shard: 1, shards: 1, schedules: e.Schedules}
	if e.Shard != "" {
		shard, shards, _ := strings.Cut(e.Shard, "/")
		var errs [2]error
		p.shard, errs[0] = strconv.Atoi(shard)
		p.shards, errs[1] = strconv.Atoi(shards)
		if errors.Join(errs[:]...) != nil || p.shard < 1 || p.shard > p.shards || p.shards > 1_000_000 {
			return p, fmt.Errorf("the shard is %q: want I/N with I from 1 to N, such as 2/4", e.Shard)
		}
	}
	if i := slices.IndexFunc(e.Without, func(name string) bool { return !slices.Contains(Omissions, name) }); i >= 0 {
		return p, fmt.Errorf("cannot explore without %q: want one of %s", e.Without[i], strings.Join(Omissions, ", "))
	}
	switch {
	case e.Schedules < 0 || e.Time < 0:
		return p, errors.New("the number of schedules and the time cannot be negative")
	case e.Schedules > 0:
	case e.Time > 0:
		p.schedules = math.MaxInt
	case e.Subject.Clock().Waits():
		p.schedules = DefaultRealTimeSchedules
	case e.Subject.IsProcess():
		p.schedules = DefaultProcessSchedules
	default:
		p.schedules = DefaultSchedules
	}
	return p, nil
}

// pace gives the schedules in a family, the families in a job, and the jobs at once.
func (e *Explorer) pace() (family, job, width int) {
	switch {
	case e.Subject.Clock().Waits():
		return 4, 1, processesAtOnce
	case e.Subject.IsProcess():
		return 8, 1, runtime.GOMAXPROCS(0)
	case e.Isolate != nil:
		// Enough to make up for starting a process.
		return 8, 32, runtime.GOMAXPROCS(0)
	}
	return 8, 4, runtime.GOMAXPROCS(0)
}

// RealTime is roughly how long a process takes to explore in real time, if nothing fails.
func (e *Explorer) RealTime() time.Duration {
	p, err := e.plan()
	if err != nil {
		return 0
	}
	// A schedule is taken to last two deadlines, and its process, among a dozen, a few seconds to start.
	each := 2*e.Charter.Task.Deadline.Seconds() + 6
	family, _, width := e.pace()
	waves := math.Ceil(float64(p.schedules) / float64(p.shards*family*width))
	seconds := (1 + waves*float64(min(family, p.schedules))) * each
	if e.Time > 0 {
		seconds = min(seconds, e.Time.Seconds()+each)
	}
	return time.Duration(math.Ceil(min(seconds, 1e9))) * time.Second
}

// search sums jobs in their order, up to the first that fails, so that the result
// is the same on any number of cores.
func (e *Explorer) search(ctx context.Context, t *testing.T, p plan, can rig.Abilities) (total Report) {
	size, perJob, width := e.pace()
	var until time.Time
	if e.Time > 0 {
		until = time.Now().Add(e.Time)
	}
	var (
		mu            sync.Mutex
		taken, summed int
		failed        bool
		done          = map[int]Report{}
	)
	take := func() (number int, job Job) {
		mu.Lock()
		defer mu.Unlock()
		job = Job{Can: can, Schedules: p.schedules, Until: until}
		for i := range perJob {
			if family := (taken*perJob+i)*p.shards + p.shard - 1; family*size < p.schedules && !failed &&
				!job.over(ctx) {
				job.Families = append(job.Families, family)
			}
		}
		taken++
		return taken - 1, job
	}
	// Jobs after a failure count for nothing, so they are cut short.
	rest, cancel := context.WithCancel(ctx)
	defer cancel()
	sum := func(number int, report Report) {
		mu.Lock()
		defer mu.Unlock()
		done[number] = report
		failed = failed || report.Finding != nil
		for next, ok := done[summed]; ok && total.Finding == nil; next, ok = done[summed] {
			delete(done, summed)
			summed++
			total.add(next)
		}
		if total.Finding != nil {
			cancel()
		} else if e.Progress != nil {
			e.Progress(total.Schedules)
		}
	}

	var workers sync.WaitGroup
	for range width {
		workers.Go(func() {
			for number, job := take(); job.Families != nil; number, job = take() {
				sum(number, e.job(rest, t, job))
			}
		})
	}
	workers.Wait()
	return total
}

// explain shrinks a failure, writes it as a script, and checks that the script fails in the same way.
func (e *Explorer) explain(
	ctx context.Context, t *testing.T, boundaries *boundaries, can rig.Abilities, found *finding,
) *Failure {
	if e.Found != nil {
		e.Found(found.Check, found.Schedule.Number)
	}
	job := Job{Can: can, Shrink: found, Until: time.Now().Add(shrinkTime)}
	small := e.job(ctx, t, job).Finding
	if e.Isolate != nil && (small == nil || small.Check != found.Check || found.Check == checkCrash) {
		// Some candidate brought the process down, so each needs its own.
		small = e.shrink(ctx, &job, func(s *Schedule) *finding { return e.job(ctx, t, Job{Can: can, Play: s}).Finding })
	}

	confirm := func(f *finding) *Failure {
		failure := e.failure(boundaries, f)
		source := scenario.Source{Name: failure.name(), File: failure.name() + ".txtar", Data: []byte(failure.Script)}
		failure.Result = e.job(ctx, t, Job{Script: &source}).Result
		failure.Repeats = failsLike(failure.Result, f)
		return failure
	}
	failure := confirm(cmp.Or(small, found))
	if !failure.Repeats {
		// Shrinking may have followed a fluke.
		if whole := confirm(found); whole.Repeats {
			return whole
		}
	}
	return failure
}

func (e *Explorer) shrink(ctx context.Context, job *Job, try func(*Schedule) *finding) *finding {
	s := shrinker{
		boundaries: newBoundaries(e.Charter, e.Subject, job.Can, e.Without),
		try:        try,
		width:      1,
		over:       func() bool { return job.over(ctx) },
	}
	if e.Subject.IsProcess() {
		s.width = e.Subject.Clock().AtOnce(processesAtOnce)
	}
	return s.shrink(job.Shrink)
}
