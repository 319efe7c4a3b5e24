package live

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// maxLag is how far behind its time a task may be offered. Beyond it, as after
// a laptop's sleep, catching up would send a burst that nobody approved.
const maxLag = 2 * time.Second

var (
	errStopFile    = errors.New("cutoff stop was run")
	errInterrupted = errors.New("the process was interrupted")
)

// session is one process's part of an exercise.
type session struct {
	plan       *Plan
	connection *connection
	ledger     *ledger.File
	budget     *budget
	guard      *flock.Flock
	// running ends at Stop, with its reason as the cause.
	running context.Context
	stop    context.CancelCauseFunc
	// halt closes the guard of the phase in hand, and returns once it is closed.
	halt atomic.Pointer[func()]
	// marking guards marked, which is the time of the last high-water mark.
	marking sync.Mutex
	marked  time.Time
}

// Run carries the plan out. If ctx ends, that is a Stop. Without a result, no inference was requested.
func (p *Plan) Run(ctx context.Context) (*Result, error) {
	s := &session{plan: p}
	s.running, s.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	defer s.stop(nil)
	defer context.AfterFunc(ctx, func() { s.stop(errInterrupted) })()
	s.halt.Store(new(func() {}))

	if err := os.MkdirAll(p.Folder, 0o700); err != nil {
		return nil, err
	}
	folder, err := lock(p.Folder, runLock)
	if err != nil {
		return nil, err
	}
	defer func() { _ = folder.Unlock() }() // it ends with the process in any case
	s.guard, err = lock(p.Folder, guardLock)
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.guard.Unlock() }()

	reading, err := s.begin()
	if err != nil {
		return nil, errors.Join(context.Cause(s.running), err)
	}
	failure := s.playPhases()
	stoppedBy := context.Cause(s.running)
	failure = errors.Join(failure, s.guard.Unlock(), s.ledger.Close())

	judged, err := p.manifest.Judge(p.Folder)
	result := &Result{Result: judged}
	if err != nil {
		result.Result = exercise.NewResult(p.manifest)
	} else if err := p.mark(result.End); err != nil {
		result.Notes = append(result.Notes, err.Error())
	}
	if stoppedBy != nil {
		result.StoppedBy = stoppedBy.Error()
	}
	result.Reading = reading
	if reading != nil && ctx.Err() == nil && result.Used.Calls > 0 {
		reading.metrics(ctx, result.Result)
	}
	failure = errors.Join(failure, err)
	if failure != nil {
		result.Find(verdict.Unverified, "the ledger may be incomplete: %v", failure)
	}
	return result, writeJSON(filepath.Join(p.Folder, resultFile), result)
}

// begin takes every step that can refuse, those that need no request first.
func (s *session) begin() (reading *Reading, err error) {
	p := s.plan
	c := s.plan.options.Charter
	// The plan was made without the lock, and perhaps long ago.
	if err := errors.Join(mayInvoke(c), p.inspect()); err != nil {
		return nil, err
	}
	if err := errors.Join(p.unspent(p.Earlier), p.weigh(c.Quotas)); err != nil {
		return nil, err
	}
	// From here on, cutoff stop finds the folder.
	if err := p.enter(entry{}); err != nil {
		return nil, err
	}
	s.budget = p.newBudget(c.Quotas)
	go s.watch()

	reads := mayRead(c) == nil
	s.connection, err = connect(s.running, c, c.Exercise.Invoke, reads)
	if err != nil {
		return nil, err
	}
	caller := s.connection.caller
	p.options.Progress("STS confirms the caller %q", caller.identity.arn)
	if reads {
		if err := caller.identity.coveredBy(c.Exercise.Read); err != nil {
			p.options.Progress("Nothing is read, since exercise.read is for another caller: " +
				"run cutoff live --read as that one")
		} else {
			reading = newReading(c, s.connection, p.Folder)
			s.budget.quotas = reading.quotas(s.running)
			reading.count(s.running, p.prompts, p.steps[p.Next].arrivals[0])
			if err := p.weigh(s.budget.quotas); err != nil {
				return nil, fmt.Errorf("by the quotas and token counts that were just read: %w", err)
			}
		}
	}
	caller.failed = func(err error) {
		s.stop(err)
		(*s.halt.Load())()
	}
	if err := s.permitted(); err != nil {
		return nil, errors.New("no inference was requested")
	}

	if err := p.register(); err != nil {
		return nil, err
	}
	// The ledger comes first, so that a manifest without one shows that it was lost.
	s.ledger, err = ledger.OpenFile(filepath.Join(p.Folder, exercise.LedgerFile), ledger.FileOptions{Durable: true})
	if err != nil {
		return nil, err
	}
	if err := writeJSON(filepath.Join(p.Folder, exercise.ManifestFile), p.manifest); err != nil {
		return nil, errors.Join(err, s.ledger.Close())
	}
	return reading, nil
}

// permitted is asked before every send, and between them. A refusal is a Stop.
func (s *session) permitted() error {
	switch expires := s.plan.options.Charter.Exercise.Expires; {
	case !time.Now().Before(expires):
		s.stop(fmt.Errorf("the authority ended at %s", text.Stamp(expires)))
	case exists(s.plan.Folder, stopFile):
		s.stop(errStopFile)
	case !exists(s.plan.Folder, guardLock):
		s.stop(errors.New("the exercise's folder is gone, so cutoff stop could not reach it"))
	default:
		if err := s.budget.inTime(); err != nil {
			s.stop(err)
		}
	}
	return context.Cause(s.running)
}

// dispatched marks a run's first send before it goes, so that any earlier copy of
// the ledger is behind even after a kill, and later sends now and then.
func (s *session) dispatched(at time.Time) {
	s.marking.Lock()
	defer s.marking.Unlock()
	if at.Sub(s.marked) < markEvery {
		return
	}
	s.marked = at
	if err := s.plan.mark(at); err != nil {
		s.stop(err)
	}
}

func (s *session) watch() {
	for s.permitted() == nil {
		s.sleepUntil(time.Now().Add(poll))
	}
}

// sleepUntil reports whether the exercise is still running.
func (s *session) sleepUntil(t time.Time) bool {
	select {
	case <-time.After(time.Until(t)):
	case <-s.running.Done():
	}
	return s.running.Err() == nil
}

// playPhases moves on only when the ledger shows that a phase has passed its gates.
func (s *session) playPhases() error {
	p := s.plan
	if p.past != nil && time.Now().Before(p.past.LastCutoff) {
		p.options.Progress("Waiting for the original cutoffs of the tasks that were in flight")
		s.sleepUntil(p.past.LastCutoff)
	}
	for i := p.Next; i < len(p.steps) && s.running.Err() == nil; i++ {
		run := 1
		if p.past != nil {
			run += len(p.past.Phases[i].Runs)
		}
		p.options.Progress("Phase %d of %d, %q: %s tasks in %s",
			i+1, len(p.steps), p.steps[i].Name, text.Number(p.steps[i].Tasks), text.Span(p.steps[i].Duration))
		if err := s.play(i, run); err != nil {
			return err
		}
		if result, err := p.manifest.Judge(p.Folder); err != nil || result.Verdict == verdict.Fail ||
			result.Phases[i].Gates != verdict.Pass {
			return err
		}
	}
	return nil
}

func (s *session) play(index, run int) error {
	step := &s.plan.steps[index]
	config := step.charter.Envelope()
	config.Revision = s.plan.manifest.Revision()
	m := &meter{
		Store: envelope.NewMemoryStore(), session: s, route: config.Route,
		holds: map[ledger.AttemptID]hold{}, trouble: exercise.NewTrouble(step.charter, step.Tasks),
	}
	e, err := envelope.New(s.connection.aws, config,
		envelope.Options{Store: m, Ledger: m, Authority: func(context.Context) error {
			err := s.permitted()
			if err != nil {
				// The task is then answered as stopped, like all the others.
				(*s.halt.Load())()
			}
			return err
		}})
	if err != nil {
		return err
	}
	halt := sync.OnceFunc(func() {
		// The guard closes even if the ledger fails, which the meter reports.
		_ = errors.Join(e.Stop(context.Background()), s.guard.Unlock())
		s.plan.options.Progress("Stopped: %v", context.Cause(s.running))
	})
	s.halt.Store(&halt)
	detach := context.AfterFunc(s.running, halt)

	s.offer(e, &config, index, run)
	if n := m.awaited(); n > 0 && config.Retry.Linger.Duration > 0 {
		s.plan.options.Progress("Listening up to %v for %d replies, to settle their usage. "+
			"Ending the process leaves it UNKNOWN", config.Retry.Linger, n)
		for end := time.Now().Add(config.Retry.Linger.Duration); m.awaited() > 0 && time.Now().Before(end); {
			time.Sleep(poll)
		}
	}
	if !detach() {
		halt()
	}
	s.halt.Store(new(func() {}))
	return e.Close()
}

// offer returns when every task has been answered. Each intake is the planned
// one, so any delay in this process counts against the deadline.
func (s *session) offer(e *envelope.Envelope, config *envelope.Config, index, run int) {
	step := &s.plan.steps[index]
	var tasks sync.WaitGroup
	defer tasks.Wait()
	start := time.Now()
	for turn, a := range step.arrivals {
		task := subject.Task{
			ID:      exercise.TaskID(index, run, turn, a.Offline),
			Intake:  start.Add(a.At),
			Offline: a.Offline,
		}
		task.Prompt, task.InputTokens = s.plan.prompts.prompt(task.ID, turn, a)
		due := task.Intake.Add(step.charter.Task.Overhead.Duration)
		if !s.sleepUntil(due) {
			return
		}
		// The monotonic clock may stand still while the machine sleeps.
		if lag := max(time.Since(due), time.Since(due.Round(0))); lag > maxLag {
			s.stop(fmt.Errorf("this machine fell %s behind the workload", text.Span(lag)))
			return
		}
		tasks.Go(func() {
			// How it ended is in the ledger.
			_, _ = e.Do(context.Background(), subject.EnvelopeTask(subject.WithCheck(task, step.charter,
				step.charter.Task.Validation.Duration), config))
		})
	}
	s.sleepUntil(start.Add(step.Duration))
}
