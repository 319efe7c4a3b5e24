package rig

import (
	"context"
	"errors"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

// Arrival is a task as a script or a workload offers it.
type Arrival struct {
	ID string
	// Input counts cache writes, and not cache reads.
	Input int64
	// CacheRead is the tokens of the opening that it shares with the other tasks of its slice.
	CacheRead int64
	// Queued is the wait before a worker starts, and Check the time that the content check takes.
	Queued, Check time.Duration
	// Slice and Phase only label the task in the wire log.
	Slice, Phase string
	Offline      bool
}

type task struct {
	Arrival
	order      int
	intake     time.Time
	deliveries int
	// restarts counts those before its intake, and so tells whose task it is.
	restarts int
	// said is the released text, or else the latest error.
	said   string
	failed bool
}

// Offer takes a task in now, and returns without letting anything happen. A
// known ID is delivered again, with its first intake and size.
func (r *Rig) Offer(a Arrival) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.scheduleDelivery(r.takeIn(a), a.Queued, a.Check, 1, nil)
}

// Submit takes tasks in, and lets each get as far as it can before the next.
func (r *Rig) Submit(arrivals ...Arrival) {
	for _, a := range arrivals {
		r.Offer(a)
		r.Settle()
	}
}

// Race takes tasks in, and releases their workers together.
func (r *Rig) Race(arrivals ...Arrival) {
	start := make(chan struct{})
	r.mu.Lock()
	for _, a := range arrivals {
		r.scheduleDelivery(r.takeIn(a), 0, a.Check, 1, start)
	}
	r.mu.Unlock()

	r.time.Together(func() {
		r.meter.crowded = true
		close(start)
		r.Settle()
		r.meter.crowded = false
	})
}

func (r *Rig) takeIn(a Arrival) *task {
	t := r.tasks[a.ID]
	if t == nil {
		t = &task{Arrival: a, intake: time.Now(), restarts: r.restarts}
		r.tasks[a.ID] = t
		r.observeLocked(&wire.Event{
			Kind:    wire.Intake,
			Task:    a.ID,
			Slice:   a.Slice,
			Phase:   a.Phase,
			Offline: a.Offline,
			Input:   a.Input,
		})
		if seen := r.judge.Task(a.ID); seen != nil {
			t.order = seen.Order()
			r.lastCutoff = max(r.lastCutoff, seen.Cutoff)
		}
		if !r.options.Subject.IsProcess() && r.accountsAsItGoes() {
			// The judge keeps the task for a second longer.
			c := r.options.Charter
			r.time.Schedule(c.Task.DeadlineOf(a.Offline)+c.Retry.Linger.Duration, clock.Arrival, 0, func() {
				go r.takeAccount(t.ID)
			})
		}
	}
	return t
}

// scheduleDelivery needs r.mu. try counts the worker layer's deliveries.
func (r *Rig) scheduleDelivery(t *task, after, check time.Duration, try int, start <-chan struct{}) {
	r.scheduled++
	r.lastCutoff = max(r.lastCutoff, r.Now()+after)
	if after == 0 && !r.time.Ordered() {
		// Settle must find the delivery already made.
		r.beginDelivery(t, check, try, start)
		return
	}
	r.time.Schedule(after, clock.Arrival, 0, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.beginDelivery(t, check, try, start)
	})
}

func (r *Rig) beginDelivery(t *task, check time.Duration, try int, start <-chan struct{}) {
	r.scheduled--
	if r.ctx.Err() != nil {
		return
	}
	r.running++
	t.deliveries++
	r.observeLocked(&wire.Event{Kind: wire.Deliver, Task: t.ID, Number: t.deliveries})
	r.watchCaller(t)
	if r.options.Subject.StandsIn() && start == nil {
		r.time.StartAlone(t.ID)
	}
	number := t.deliveries
	r.couriers.run(func() { r.deliver(t, number, check, try, start) })
}

var errPanic = errors.New("panic")

func (r *Rig) deliver(t *task, number int, check time.Duration, try int, start <-chan struct{}) {
	c := r.options.Charter
	// The stand-in is told the size, and so needs no bulk.
	padded := !r.options.Subject.StandsIn()
	given := subject.WithCheck(subject.Task{
		ID: t.ID, InputTokens: t.Input, Intake: t.intake, Cutoff: t.intake.Add(c.Task.DeadlineOf(t.Offline)),
		Offline: t.Offline,
		Prompt:  wire.Opening(t.Slice, t.CacheRead, padded) + wire.Prompt(t.ID, t.Input, padded),
	}, c, check)
	if check > 0 {
		given = given.TimedBy(r.checkTimer(t))
	}
	pieces := &emitted{rig: r, task: t.ID}
	given = subject.EmittingTo(given, pieces.add, pieces.passOver)
	ctx := context.WithValue(r.ctx, deliveryKey{}, t)

	text := ""
	err := errPanic
	defer func() {
		if err == errPanic { //nolint:errorlint // only this value means that Do did not return
			r.recovered("task "+t.ID, recover())
		}
		var answer *wire.Answer
		answer, text, err = pieces.conclude(text, err)
		r.orderAnswer(t, number)
		if r.options.Subject.IsProcess() && r.accountsAsItGoes() {
			// A process gives its account with its answer.
			r.takeAccount(t.ID)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running--
		r.answered(t, number, answer, text, err)
		// The envelope is its own worker. For any other subject, a queue outside it redelivers.
		if worker := c.Retry.Worker; !answer.Released && !answer.Degraded && try < worker.Attempts &&
			!r.options.Subject.StandsIn() {
			random := rand.New(rand.NewPCG(r.options.Seed+uint64(number), uint64(t.order)))
			r.scheduleDelivery(t, hopBackoff(worker, try, random), check, try+1, nil)
		}
	}()
	if start != nil {
		<-start
	}
	text, err = r.subject.Do(ctx, given)
}

func (r *Rig) answered(t *task, number int, answer *wire.Answer, text string, err error) {
	if seen := r.judge.Task(t.ID); seen != nil && seen.Releases == 0 && r.options.Retire == nil && r.ctx.Err() == nil {
		t.said = text
		t.failed = err != nil
		if t.failed {
			t.said = err.Error()
		}
	}
	r.observeLocked(&wire.Event{Kind: wire.Answered, Task: t.ID, Number: number, Answer: answer})
}

// unasked records a release that no delivery was waiting for.
func (r *Rig) unasked(id, text string) {
	answer := r.describeAnswer(text, nil)
	r.mu.Lock()
	defer r.mu.Unlock()
	if t := r.tasks[id]; t != nil {
		t.deliveries++
		r.observeLocked(&wire.Event{Kind: wire.Deliver, Task: id, Number: t.deliveries})
		r.answered(t, t.deliveries, answer, text, nil)
	}
}

type deliveryKey struct{}

// deliveryOf gives the task that a context belongs to, or one with no ID.
func deliveryOf(ctx context.Context) *task {
	if t, ok := ctx.Value(deliveryKey{}).(*task); ok {
		return t
	}
	return &task{}
}

// attribute names the task of a request with no marker: that of its context, or
// else the only one that it can be.
func (r *Rig) attribute(ctx context.Context) string {
	if id := deliveryOf(ctx).ID; id != "" {
		return id
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var candidates []string
	for id, t := range r.tasks {
		if seen := r.judge.Task(id); t.deliveries > 0 && seen.Releases == 0 {
			candidates = append(candidates, id)
			if len(candidates) > 1 {
				return ""
			}
		}
	}
	return strings.Join(candidates, "")
}
