package rig

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/smithy-go"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/subject"
	"github.com/cutoff/cutoff/runner/internal/wire"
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
	if r.real != nil && r.options.Retire != nil {
		// Nothing else tells the service of retired tasks while real time runs.
		r.flushLogs()
	}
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

	if r.virtual != nil {
		r.virtual.together = true
		defer func() { r.virtual.together = false }()
		r.Settle()
	}
	close(start)
	r.Settle()
}

func (r *Rig) takeIn(a Arrival) *task {
	t := r.tasks[a.ID]
	if t == nil {
		t = &task{Arrival: a, intake: time.Now(), restarts: r.restarts}
		r.tasks[a.ID] = t
		r.observeLocked(&wire.Event{Kind: wire.Intake, Task: a.ID, Slice: a.Slice, Phase: a.Phase, Offline: a.Offline, Input: a.Input})
		if seen := r.judge.Task(a.ID); seen != nil {
			t.order, r.lastCutoff = seen.Order(), max(r.lastCutoff, seen.Cutoff)
		}
		if r.virtual != nil && r.accountsAsItGoes() {
			// The judge keeps the task for a second longer.
			c := r.options.Charter
			r.clock.schedule(c.Task.DeadlineOf(a.Offline)+c.Retry.Linger.Duration, classArrival, 0, func() { go r.takeAccount(t.ID) })
		}
	}
	return t
}

// scheduleDelivery needs r.mu. try counts the worker layer's deliveries.
func (r *Rig) scheduleDelivery(t *task, after, check time.Duration, try int, start <-chan struct{}) {
	r.scheduled++
	r.lastCutoff = max(r.lastCutoff, r.Now()+after)
	if after == 0 && r.real != nil {
		// Settle must find the delivery already made.
		r.beginDelivery(t, check, try, start)
		return
	}
	r.clock.schedule(after, classArrival, 0, func() {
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
	if r.virtual != nil && r.options.Subject.StandsIn() && start == nil {
		r.virtual.startAlone(t.ID)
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
		ID: t.ID, InputTokens: t.Input, Intake: t.intake, Cutoff: t.intake.Add(c.Task.DeadlineOf(t.Offline)), Offline: t.Offline,
		Prompt: wire.Opening(t.Slice, t.CacheRead, padded) + wire.Prompt(t.ID, t.Input, padded),
	}, c, check)
	if check > 0 {
		given = given.TimedBy(r.checkTimer(t))
	}
	ctx := context.WithValue(r.ctx, deliveryKey{}, t)

	text, err := "", errPanic
	defer func() {
		if err == errPanic { //nolint:errorlint // only this value means that Do did not return
			r.recovered("task "+t.ID, recover())
		}
		answer := r.describeAnswer(text, err)
		r.orderAnswer(t, number)
		if r.real != nil && r.accountsAsItGoes() {
			// A process gives its account with its answer.
			r.takeAccount(t.ID)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.running--
		r.answered(t, number, answer, text, err)
		// The envelope is its own worker. For any other subject, a queue outside it redelivers.
		if worker := c.Retry.Worker; !answer.Released && !answer.Degraded && try < worker.Attempts && !r.options.Subject.StandsIn() {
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

// Said gives the text that a task released, or else its latest error.
func (r *Rig) Said(id string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tasks[id]
	switch {
	case t == nil:
		return ""
	case r.options.Charter.Service.Answer != nil && !t.failed:
		// The charter's own answer is what a script expects. An error keeps its markers, which may be its cause.
		return wire.WithoutReplies(t.said)
	}
	return wire.WithoutSize(t.said)
}

var errorName = regexp.MustCompile(`\b[A-Z][A-Za-z]+Exception\b`)

func (r *Rig) describeAnswer(text string, err error) *wire.Answer {
	if err == nil {
		answer := &wire.Answer{Released: true, Quotes: wire.FindReplies(text)}
		untraced := len(answer.Quotes) == 0 && !r.Bedrock.Echoes(text)
		answer.Untraced = untraced && !r.options.Charter.Task.Accept.Derived
		answer.Flaw = r.flaw(text, untraced)
		return answer
	}
	answer := &wire.Answer{Degraded: errors.Is(err, subject.ErrDegraded)}
	_, answer.RetryQuota = errors.AsType[ratelimit.QuotaExceededError](err)
	if e, ok := errors.AsType[*envelope.Error](err); ok {
		answer.Reason = string(e.Reason)
		return answer
	}
	if f, ok := errors.AsType[*subject.Failure](err); ok && slices.Contains(rules.Reasons, f.Reason) {
		answer.Reason = f.Reason
	}
	if native, ok := errors.AsType[smithy.APIError](err); ok {
		answer.Blames = native.ErrorCode()
	} else if names := errorName.FindAllString(err.Error(), -1); len(slices.Compact(names)) == 1 {
		answer.Blames = names[0]
	}
	if _, native := wire.Errors[answer.Blames]; !native {
		answer.Blames = ""
	}
	return answer
}

// nonAnswer matches what languages print for a missing field, or for an object in place of its text.
var nonAnswer = regexp.MustCompile(`^(undefined|null|None|NaN|<nil>|\{\}|\[object \w+\]|&?0x[0-9a-f]{8,}|<[\w. ]+ at 0x[0-9a-f]+>)$`)

// flaw applies the content rule to released text.
func (r *Rig) flaw(text string, untraced bool) string {
	switch trimmed := strings.TrimSpace(text); {
	case trimmed == "":
		return "it is empty"
	case untraced && nonAnswer.MatchString(trimmed):
		return fmt.Sprintf("it is %.40q, which no reply said", trimmed)
	case untraced && wire.HasPrompt(text):
		return "it is the prompt, and nothing of any reply"
	case r.reformats:
		return ""
	}
	if err := subject.CheckText(r.options.Charter, text); err != nil {
		return err.Error()
	}
	return ""
}
