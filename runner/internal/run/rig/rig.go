// Package rig joins a subject, the inert Bedrock, a clock and the rules into
// one run. Scripts, load and exploration all drive a subject through it.
package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/run/process"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
	"github.com/cutoff/cutoff/schema"
)

// Options describe one run.
type Options struct {
	Charter *schema.Charter
	Subject Subject
	Seed    uint64

	// Wire and Ledger, if set, get the two logs in a repeatable order.
	Wire   func(*wire.Event)
	Ledger func(*ledger.Event)
	// Retire, if set, gets each task once nothing more can happen to it. The run
	// then forgets the task, so that its memory does not grow.
	Retire func(*rules.Task)
	// EndAtBreach ends a run in real time soon after a caller has been left unanswered past the cutoff.
	EndAtBreach bool
	// OtherRefills are those of [bedrock.Config].
	OtherRefills []string

	prepared *prepared
}

// prepared is what a run works out from its charter and subject.
type prepared struct {
	terms   rules.Terms
	service bedrock.Config
	// standIn is for the envelope alone. Any other subject gets a copy of its own, which it may change.
	standIn envelope.Config
}

// Prepared spares many short runs from each reading the charter. It and the subject must not change afterwards.
func (o Options) Prepared() Options {
	if o.prepared == nil {
		o.prepared = &prepared{o.Terms(), Service(o.Charter, o.Seed), o.Charter.Envelope()}
	}
	return o
}

// Terms are those that the run is judged on.
func (o Options) Terms() rules.Terms { return feed.Terms(o.Charter, o.Subject.Clock().Tolerance()) }

// Rig is one run. One goroutine drives it, inside [clock.Clock.Enter].
type Rig struct {
	couriers couriers
	// Bedrock takes scripted replies.
	Bedrock *bedrock.Bedrock

	options Options
	time    clock.Timeline
	subject subject.Subject
	can     Abilities
	// reformats is set if the released text is not the reply's, since the answer
	// is JSON that the application parses, or comes inside an HTTP body. Only the
	// reply is then held to the content rule.
	reformats bool
	// derives is set if what is released need not be the reply's own words.
	derives bool
	// ctx is what the subject's tasks run under. It ends with the run.
	ctx    context.Context
	cancel context.CancelFunc
	// interrupted asks the context that the run was started with.
	interrupted func() error
	// programs are the subject's processes: one, and another for each restart.
	programs []*process.App
	// watching is set while the subject has no more work to come.
	watching atomic.Bool

	mu    sync.Mutex
	judge *rules.Judge
	tasks map[string]*task
	// scheduled counts deliveries that are yet to be made, and running those not yet answered.
	scheduled, running int
	// lastCutoff also covers a delivery that comes after its own cutoff.
	lastCutoff, lastEvent time.Duration
	logs                  logs
	meter                 meter
	faults                []string
	refusal               error
	breachedFirst         bool
	cutShort              string
	finished              bool
	restarts              int
	// keepsLedger is set once the subject has opened an envelope on the run's ledger.
	keepsLedger bool
	streams     bool
}

// Abilities are the optional things that a subject can do or be told.
type Abilities struct {
	Stop, Resume bool
	// Intake is whether it learns how long a task waited before it was delivered.
	Intake bool
	// Check is whether a script can slow its content check.
	Check bool
	// Deduplicates is whether it knows a task that is delivered again.
	Deduplicates bool
	// Streams is whether it has been seen to ask for a stream.
	Streams bool
}

// Start builds the subject. ctx can only cut short a process's run.
func Start(ctx context.Context, options Options) (*Rig, error) {
	options = options.Prepared()
	r := &Rig{options: options, tasks: map[string]*task{}, interrupted: ctx.Err}
	r.time, r.ctx, r.cancel = options.Subject.Clock().Start(ctx, r.stepped)
	context.AfterFunc(r.ctx, r.couriers.close)

	var retire func(*rules.Task)
	if options.Retire != nil {
		retire = r.retire
	}
	r.judge = rules.New(options.prepared.terms, retire)
	service := options.prepared.service
	service.Seed = options.Seed
	service.OtherRefills = options.OtherRefills
	service.Clock = r.time
	service.Observe = r.observe
	service.Attribute = r.attribute
	r.Bedrock = bedrock.New(service)

	c := options.Charter
	r.derives = c.Task.Accept.Derived || c.Route.Format().Embeds()
	r.reformats = c.Task.Accept.Derived || c.Task.Accept.Shape != "" ||
		strings.HasPrefix(strings.TrimSpace(c.AnswerText()), "{") ||
		c.Subject != nil && c.Subject.HTTP != nil && c.Subject.HTTP.Result == ""

	if err := r.startSubject(); err != nil {
		r.Bedrock.Close()
		return nil, err
	}
	return r, nil
}

// Now is the time since the run began.
func (r *Rig) Now() time.Duration { return r.time.Now() }

// Can gives the subject's abilities.
func (r *Rig) Can() Abilities {
	r.mu.Lock()
	defer r.mu.Unlock()
	can := r.can
	declared := r.options.Charter.Subject
	can.Deduplicates = r.keepsLedger || declared != nil && declared.Deduplicates
	can.Streams = r.streams
	return can
}

// Tolerance is how far a measured time may be from an expected one.
func (r *Rig) Tolerance() time.Duration { return r.options.Subject.Clock().Tolerance() }

// Inspect lets f read the judge, brought up to the present.
func (r *Rig) Inspect(f func(*rules.Judge)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.finished {
		r.judge.Advance(r.time.Now())
	}
	f(r.judge)
}

// Faults lists what went wrong with the subject itself, such as a panic or a crash.
func (r *Rig) Faults() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.faults)
}

// Aborted reports whether time has stopped passing: after a crash, an interrupt or Finish.
func (r *Rig) Aborted() bool { return r.ctx.Err() != nil }

func (r *Rig) stepped() {
	r.measure()
	r.flushLogs()
}

func (r *Rig) fault(format string, args ...any) {
	const most = 5
	r.mu.Lock()
	defer r.mu.Unlock()
	if text := fmt.Sprintf(format, args...); len(r.faults) < most && !slices.Contains(r.faults, text) {
		r.faults = append(r.faults, text)
	}
}

func (r *Rig) observe(e *wire.Event) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observeLocked(e)
}

func (r *Rig) observeLocked(e *wire.Event) {
	if r.finished {
		return
	}
	e.At = r.time.Now()
	r.lastEvent = e.At
	r.meterEvent(e)
	r.judge.Observe(e)
	if e.Kind == wire.Sent {
		e.Call = r.judge.LatestCall(e.Task)
		r.streams = r.streams || e.Request.Streams()
	}
	if e.Kind == wire.Sent && e.Number == bedrock.MaxSends+1 && e.Task != "" {
		r.faults = append(r.faults, fmt.Sprintf("task %s was sent more than %d times: the subject retries without end",
			e.Task, bedrock.MaxSends))
	}
	if r.options.Wire != nil {
		r.log(entry{task: e.Task, wire: e})
	}
	r.time.Poke()
}
