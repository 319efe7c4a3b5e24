package explore

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/drive/script"
	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Job is a piece of an exploration that another process can do. It travels as JSON.
// One of Families, Play, Shrink and Script is set.
type Job struct {
	Families []int
	Play     *Schedule
	Shrink   *finding
	Script   *scenario.Source

	Can rig.Abilities
	// Schedules is the number of the last schedule, and Until the time to give up, if there is one.
	Schedules int
	Until     time.Time
	// Journal is a file that always has the schedule in hand, in case that ends the process.
	Journal string
}

func (j *Job) over(ctx context.Context) bool {
	return ctx.Err() != nil || !j.Until.IsZero() && time.Now().After(j.Until)
}

// Report is what came of a [Job], or of several.
type Report struct {
	Schedules, Tasks, Sends int
	// Reached counts, for each situation, the schedules that brought it about.
	Reached [64]int
	Can     rig.Abilities
	Finding *finding
	Result  *script.Result
	// Notices are those of the first schedule with any.
	Notices []string
}

func (r *Report) add(other Report) {
	r.Schedules += other.Schedules
	r.Tasks += other.Tasks
	r.Sends += other.Sends
	r.Finding = other.Finding
	if r.Notices == nil {
		r.Notices = other.Notices
	}
	for i, n := range other.Reached {
		r.Reached[i] += n
	}
}

func (r *Report) count(played *run) {
	r.Schedules++
	r.Tasks += len(played.tasks)
	r.Sends += played.sends
	r.Finding = played.finding
	for i := range situations {
		r.Reached[i] += int(played.reached >> i & 1)
	}
	if played.rig == nil {
		return
	}
	r.Can = played.rig.Can()
	if r.Notices == nil {
		r.Notices = played.rig.Notices()
	}
}

// Do does a job in this process.
func (e *Explorer) Do(ctx context.Context, t *testing.T, job Job) (report Report) {
	boundaries := newBoundaries(e.Charter, e.Subject, job.Can, e.Without)
	// play returns nil for a run that was cut short, which shows nothing either way.
	play := func(s *Schedule) *run {
		if r := e.play(ctx, t, boundaries, s); ctx.Err() == nil {
			return r
		}
		return nil
	}
	switch {
	case job.Script != nil:
		// The script names its seed if it needs one.
		s := script.Suite{Options: e.Options}
		s.Seed = 0
		isolate.Seed(0)
		report.Result = s.RunOne(ctx, t, *job.Script)
	case job.Shrink != nil:
		report.Finding = e.shrink(ctx, &job, func(s *Schedule) *finding {
			if r := play(s); r != nil {
				return r.finding
			}
			return nil
		})
	case job.Play != nil:
		if r := play(job.Play); r != nil {
			report.count(r)
		}
	default:
		return e.runFamilies(ctx, boundaries, &job, play)
	}
	return report
}

func (e *Explorer) runFamilies(
	ctx context.Context, boundaries *boundaries, job *Job, play func(*Schedule) *run,
) (report Report) {
	// Without a journal, a crash is still reported, though not shrunk.
	var journal *os.File
	if job.Journal != "" {
		journal, _ = os.OpenFile(job.Journal, os.O_WRONLY, 0)
		defer func() { _ = journal.Close() }()
	}
	size, _, _ := e.pace()
	for _, family := range job.Families {
		g := newGenerator(boundaries, e.Seed, family)
		s := g.first()
		for n := family*size + 1; n <= min((family+1)*size, job.Schedules) && !job.over(ctx); n++ {
			s.Number = n
			if journal != nil {
				data, _ := json.Marshal(s)
				_, _ = journal.WriteAt(data, 0)
			}
			r := play(s)
			if r == nil {
				return report
			}
			report.count(r)
			if r.finding != nil {
				return report
			}
			s = g.next(s, r.tasks)
		}
	}
	return report
}

// job has a job done, apart if need be, and turns the end of that process into a finding.
func (e *Explorer) job(ctx context.Context, t *testing.T, job Job) Report {
	if e.Isolate == nil {
		return e.Do(ctx, t, job)
	}
	if job.Families != nil {
		if journal, err := os.CreateTemp("", "cutoff-"); err == nil {
			job.Journal = journal.Name()
			defer func() { _ = errors.Join(journal.Close(), os.Remove(job.Journal)) }()
		}
	}
	report, err := e.Isolate(job)
	if err == nil || job.Shrink != nil {
		return report
	}

	f := &finding{Detail: err.Error(), Schedule: job.Play}
	outcome := verdict.Unverified
	if crash, ok := errors.AsType[*isolate.Crash](err); ok && !crash.Stuck {
		f.Check = checkCrash
		outcome = verdict.Fail
	}
	if job.Script != nil {
		result := script.NewResult(*job.Script)
		result.Add(verdict.Finding{Verdict: outcome, Message: f.Detail})
		return Report{Result: result}
	}
	if f.Schedule == nil {
		// The decoder stops before what is left of any longer schedule.
		data, _ := os.ReadFile(job.Journal)
		f.Schedule = &Schedule{}
		_ = json.NewDecoder(bytes.NewReader(data)).Decode(f.Schedule)
	}
	return Report{Schedules: 1, Finding: f}
}
