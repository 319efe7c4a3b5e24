package clock

import (
	"context"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/agenda"
)

const (
	never = time.Duration(math.MaxInt64)
	// LongWatch is how long a virtual timeline is watched after all should be over. It costs no real time.
	LongWatch = 10 * time.Minute
)

// virtualClock is that of a synctest bubble, which moves only when every goroutine in it waits.
type virtualClock struct{}

func (virtualClock) String() string           { return "virtual" }
func (virtualClock) Tolerance() time.Duration { return 0 }
func (virtualClock) Waits() bool              { return false }
func (virtualClock) AtOnce(int) int           { return runtime.GOMAXPROCS(0) }

func (virtualClock) Start(_ context.Context, stepped func()) (Timeline, context.Context, context.CancelFunc) {
	// A context from outside the bubble would keep its clock from moving.
	ctx, cancel := context.WithCancel(context.Background())
	return &virtualTimeline{start: time.Now(), timer: time.NewTimer(time.Hour), stepped: stepped}, ctx, cancel
}

var steps atomic.Uint64

// Steps counts the steps of every virtual clock. A watchdog can tell from it that time is stuck.
func Steps() uint64 { return steps.Load() }

// virtualTimeline drives a synctest bubble. Timers that are due at one instant
// fire in random order there, so attempts are parked on their way through the
// SDK, and one driver lets them go one at a time.
type virtualTimeline struct {
	start time.Time
	timer *time.Timer
	// stepped is called whenever every other goroutine is blocked.
	stepped func()
	// together lets all of one stage go at once, onto real threads.
	together bool

	mu  sync.Mutex
	due agenda.Agenda[event]
	// asleepUntil is 0 while the driver is awake.
	asleepUntil time.Duration
	// acting is the task whose event went last, and so the one that a new reply is for.
	acting string
	// alone is set while one task's goroutine is all that runs.
	alone turn
	// held has the events that are due, but that a deferral keeps back.
	held      []heldEvent
	deferrals []deferral
}

// turn is the next place at which a task would be parked.
type turn struct {
	task  string
	stage Stage
}

type event struct {
	task string
	do   func()
}

func (*virtualTimeline) Begin() {}

func (*virtualTimeline) Admit(Guest) {}

func (*virtualTimeline) Ordered() bool { return true }

func (*virtualTimeline) Limits() Limits { return Limits{Step: never / 2} }

func (c *virtualTimeline) Settle(func() bool) { c.Run(c.Now(), nil) }

func (c *virtualTimeline) Watch(w Watched) { c.Run(max(w.LastCutoff, c.Now())+LongWatch, nil) }

func (c *virtualTimeline) Together(f func()) {
	c.together = true
	defer func() { c.together = false }()
	// This brings every goroutine to where f lets it go.
	c.Settle(nil)
	f()
}

func (c *virtualTimeline) Now() time.Duration { return time.Since(c.start) }

func (c *virtualTimeline) After(d time.Duration, f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.push(d, Reply, 0, event{c.acting, f})
}

func (c *virtualTimeline) Schedule(d time.Duration, stage Stage, key int, f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.push(d, stage, key, event{do: f})
}

func (c *virtualTimeline) push(d time.Duration, stage Stage, key int, e event) {
	c.due.Push(c.Now()+d, int(stage), key, e)
	c.rouse()
}

func (c *virtualTimeline) StartAlone(task string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alone = turn{task, Attempt}
}

func (c *virtualTimeline) Poke() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rouse()
}

func (c *virtualTimeline) rouse() {
	// A timer that is due wakes the driver by itself. To reset it then would run it here, beside
	// the runtime's own timers, and the race detector crashes on that.
	if c.asleepUntil > 0 && c.Now() < c.asleepUntil {
		c.asleepUntil = 0
		c.timer.Reset(0)
	}
}

func (c *virtualTimeline) Idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, busy := c.due.Next()
	return !busy && len(c.held) == 0
}

func (c *virtualTimeline) Run(until time.Duration, done func() bool) {
	for {
		synctest.Wait()
		steps.Add(1)
		c.stepped()
		now := c.Now()
		next, acted := c.act(now, now < until)
		if acted {
			continue
		}
		if now >= until || done != nil && done() {
			return
		}
		c.sleep(min(next, until) - now)
	}
}

// act does the first thing that is due, or else gives the time of the next.
// What is deferred goes only when time is about to move.
func (c *virtualTimeline) act(now time.Duration, moving bool) (next time.Duration, acted bool) {
	var one [1]event
	c.mu.Lock()
	batch, stage := c.takeDue(now, one[:0])
	if moving && len(batch) == 0 && len(c.held) > 0 {
		batch = append(batch, c.held[0].event)
		c.held = c.held[1:]
	}
	c.alone = turn{}
	if len(batch) > 0 {
		c.letGo(turn{batch[0].task, stage})
	}
	next, scheduled := c.due.Next()
	c.mu.Unlock()

	for _, e := range batch {
		e.do()
	}
	if !scheduled {
		next = never
	}
	return next, len(batch) > 0
}

// takeDue appends the first event that is due and not deferred or, if they go together, all of its
// stage. It needs c.mu.
func (c *virtualTimeline) takeDue(now time.Duration, batch []event) ([]event, Stage) {
	stage := Failure
	for {
		at, scheduled := c.due.Next()
		if !scheduled || at > now {
			return batch, stage
		}
		if len(batch) > 0 && (!c.together || Stage(c.due.Class()) != stage) {
			return batch, stage
		}
		stage = Stage(c.due.Class())
		e := c.due.Pop()
		if !c.hold(stage, e) {
			batch = append(batch, e)
		}
	}
}

// sleep is only called with every other goroutine blocked, so no poke is missed.
func (c *virtualTimeline) sleep(d time.Duration) {
	c.mu.Lock()
	c.asleepUntil = c.Now() + d
	c.timer.Reset(d)
	c.mu.Unlock()
	<-c.timer.C
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asleepUntil = 0
}

// letGo notes whose turn it is. It needs c.mu.
func (c *virtualTimeline) letGo(t turn) {
	c.acting = t.task
	c.alone = turn{}
	if t.stage == Attempt {
		c.alone = turn{t.task, Send}
	}
}

// wouldGoNext reports whether parking would only cost a step. It needs c.mu.
func (c *virtualTimeline) wouldGoNext(t turn) bool {
	reordered := c.together || len(c.deferrals) > 0
	return t.task != "" && t == c.alone && !reordered
}

func (c *virtualTimeline) Park(task string, stage Stage, key int) {
	c.mu.Lock()
	if c.wouldGoNext(turn{task, stage}) {
		c.letGo(turn{task, stage})
		c.mu.Unlock()
		return
	}
	released := make(chan struct{})
	c.push(0, stage, key, event{task, func() { close(released) }})
	c.mu.Unlock()
	<-released
}
