package explore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

// The checks that there are beside the rules.
const (
	// checkEnds is that every caller is answered, and that no goroutine is left.
	checkEnds = "ends"
	// checkHealthy is that a healthy service with room to spare gets its tasks accepted.
	checkHealthy = "healthy"
	// checkCrash is that the subject starts, and does not panic, exit or spin.
	checkCrash = "crash"
)

// breakerPause outlasts the minute for which circuit breakers commonly stay open.
const breakerPause = 75 * time.Second

// finding is what a schedule showed to be wrong.
type finding struct {
	// Check is a rule or one of the other checks. It is empty if the run could not be judged.
	Check, Task, Detail string
	Schedule            *Schedule
	// refusal is set if the subject needs real time.
	refusal error
}

// run is one schedule, played.
type run struct {
	*boundaries
	schedule *Schedule
	rig      *rig.Rig
	// mustAccept lists the tasks that must be accepted.
	mustAccept []rig.Arrival

	tasks   []*rules.Task
	sends   int
	reached situationSet
	finding *finding
}

// play does what the schedule's script would, without the text.
func (e *Explorer) play(ctx context.Context, t *testing.T, boundaries *boundaries, s *Schedule) *run {
	options := boundaries.options
	options.Seed = s.Seed
	if e.audit != nil {
		return e.audit(ctx, t, boundaries, s, options)
	}
	r := playWith(ctx, t, boundaries, s, options)
	if r.finding != nil && r.finding.Check == checkHealthy && boundaries.quiet == 0 && len(s.Actions) > 0 {
		// A circuit breaker may still be open. Only now is the pause worth its real time.
		boundaries = new(*boundaries)
		boundaries.quiet = breakerPause
		r = playWith(ctx, t, boundaries, s, options)
	}
	return r
}

func playWith(ctx context.Context, t *testing.T, boundaries *boundaries, s *Schedule, options rig.Options) *run {
	r := &run{boundaries: boundaries, schedule: s}
	isolate.Seed(s.Seed)
	leak := options.Subject.Clock().Enter(t, func() { r.play(ctx, options) })
	if leak != "" && r.finding == nil {
		r.finding = &finding{Check: checkEnds, Detail: leak}
	}
	if r.finding != nil {
		r.finding.Schedule = s
	}
	return r
}

func (r *run) play(ctx context.Context, options rig.Options) {
	var err error
	r.rig, err = rig.Start(ctx, options)
	if err != nil {
		r.finding = &finding{Detail: err.Error()}
		if _, needed := errors.AsType[*process.NeedsRealTime](err); needed {
			r.finding.refusal = err
		} else if !errors.Is(err, process.ErrNotReady) {
			r.finding.Check = checkCrash
		}
		return
	}
	s := r.schedule
	for i := range s.Replies {
		r.rig.Bedrock.Queue(s.Replies[i].scripted())
	}
	if s.Steady {
		r.rig.Bedrock.Queue(&bedrock.Reply{
			Task:  bedrock.AnyTask,
			Kind:  bedrock.KindOK,
			Times: bedrock.Forever,
			After: &r.inTime,
		})
	}
	for _, d := range s.Deferrals {
		r.rig.Defer(d.Task, d.Stage)
	}

	var now time.Duration
	for i := 0; i < len(s.Actions) && !r.rig.Aborted(); i++ {
		a := &s.Actions[i]
		if a.At > now {
			r.rig.Advance(a.At - now)
			now = a.At
		}
		r.noteAction(a)
		switch a.Verb {
		case submit:
			r.rig.Submit(a.arrivals()...)
		case stop:
			r.rig.Stop()
		case resume:
			r.rig.Resume()
		}
	}
	if s.Healthy > 0 && !r.rig.Aborted() {
		r.playHealthy()
	}
	r.rig.Finish()
	r.rig.Inspect(func(j *rules.Judge) {
		r.tasks = j.Tasks()
		r.sends = j.Sends()
	})
	r.finding = r.judge()
	r.noteOutcome()
}

// judge gives the first thing that went wrong, or nil.
func (r *run) judge() (f *finding) {
	if err := r.rig.Refusal(); err != nil && !r.rig.BreachedFirst() {
		return &finding{Detail: err.Error(), refusal: err}
	}
	faults := r.rig.Faults()
	r.rig.Inspect(func(j *rules.Judge) {
		violations := j.Violations()
		switch {
		case len(faults) > 0 && !strings.HasSuffix(faults[0], "retries without end"):
			f = &finding{Check: checkCrash, Detail: faults[0]}
		case len(violations) > 0:
			v := violations[0]
			f = &finding{Check: string(v.Rule), Task: v.Task, Detail: v.Detail}
			if t := j.Task(v.Task); v.Rule == rules.Deadline && t != nil && t.Waiting > 0 && v.By == 0 &&
				v.At > t.Cutoff {
				f.Check = checkEnds
			}
		case len(j.Unjudged()) > 0:
			f = &finding{Detail: j.Unjudged()[0]}
		default:
			if i := slices.IndexFunc(r.mustAccept, func(a rig.Arrival) bool {
				return j.Task(a.ID).Releases == 0
			}); i >= 0 {
				t := j.Task(r.mustAccept[i].ID)
				disposition, reason := t.Disposition()
				f = &finding{Check: checkHealthy, Task: t.ID, Detail: strings.TrimSuffix(fmt.Sprintf(
					"the service was healthy and there was room to spare, but the task ended %s, for %s",
					disposition, reason), ", for ")}
			}
		}
	})
	if f == nil && r.rig.Uncounted() != "" {
		return &finding{Detail: r.rig.Uncounted()}
	}
	return f
}
