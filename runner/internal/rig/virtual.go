package rig

import (
	"context"
	"sync"
	"sync/atomic"
	"testing/synctest"
	"time"

	"github.com/aws/smithy-go/middleware"

	"github.com/cutoff/cutoff/runner/internal/agenda"
)

// What falls due at one instant goes in this order, after the subject's own
// cutoffs and timeouts.
const (
	classAnswer  = iota - 2 // one of a task's several deliveries returns
	classCheck              // a slow content check ends
	classUnwind             // a failed attempt returns to the SDK's retryer
	classReply              // the service replies
	classSend               // an attempt goes on to the guard
	classAttempt            // an attempt begins
	classArrival            // a task is delivered
)

var steps atomic.Uint64

// Steps counts the steps of every virtual clock. A watchdog can tell from it that time is stuck.
func Steps() uint64 { return steps.Load() }

// virtualClock drives a synctest bubble. Timers that are due at one instant
// fire in random order there, so attempts are parked on their way through the
// SDK, and one driver lets them go one at a time.
type virtualClock struct {
	start time.Time
	timer *time.Timer
	// stepped is called whenever every other goroutine is blocked.
	stepped func()
	// together lets all of one class go at once, onto real threads.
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
	class int
}

type event struct {
	task string
	do   func()
}

func newVirtualClock(stepped func()) *virtualClock {
	return &virtualClock{start: time.Now(), timer: time.NewTimer(time.Hour), stepped: stepped}
}

func (c *virtualClock) Now() time.Duration { return time.Since(c.start) }

func (c *virtualClock) After(d time.Duration, f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.push(d, classReply, 0, event{c.acting, f})
}

func (c *virtualClock) schedule(d time.Duration, class, key int, f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.push(d, class, key, event{do: f})
}

func (c *virtualClock) push(d time.Duration, class, key int, e event) {
	c.due.Push(c.Now()+d, class, key, e)
	c.rouse()
}

// startAlone says that a delivery which is about to start uses no goroutine but its own.
func (c *virtualClock) startAlone(task string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.alone = turn{task, classAttempt}
}

func (c *virtualClock) poke() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rouse()
}

func (c *virtualClock) rouse() {
	// A timer that is due wakes the driver by itself. To reset it then would run it here, beside
	// the runtime's own timers, and the race detector crashes on that.
	if c.asleepUntil > 0 && c.Now() < c.asleepUntil {
		c.asleepUntil = 0
		c.timer.Reset(0)
	}
}

func (c *virtualClock) idle() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	_, busy := c.due.Next()
	return !busy && len(c.held) == 0
}

func (c *virtualClock) run(until time.Duration, done func() bool) {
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
func (c *virtualClock) act(now time.Duration, moving bool) (next time.Duration, acted bool) {
	var one [1]event
	batch, class := one[:0], 0
	c.mu.Lock()
	next, ok := c.due.Next()
	for ; ok && next <= now && (len(batch) == 0 || c.together && c.due.Class() == class); next, ok = c.due.Next() {
		class = c.due.Class()
		if e := c.due.Pop(); !c.hold(class, e) {
			batch = append(batch, e)
		}
	}
	if moving && len(batch) == 0 && len(c.held) > 0 {
		batch, c.held = append(batch, c.held[0].event), c.held[1:]
	}
	c.alone = turn{}
	if len(batch) > 0 {
		c.letGo(turn{batch[0].task, class})
	}
	c.mu.Unlock()

	for _, e := range batch {
		e.do()
	}
	if !ok {
		next = never
	}
	return next, len(batch) > 0
}

// sleep is only called with every other goroutine blocked, so no poke is missed.
func (c *virtualClock) sleep(d time.Duration) {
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
func (c *virtualClock) letGo(t turn) {
	c.acting = t.task
	c.alone = turn{}
	if t.class == classAttempt {
		c.alone = turn{t.task, classSend}
	}
}

// wouldGoNext reports whether parking would only cost a step. It needs c.mu.
func (c *virtualClock) wouldGoNext(t turn) bool {
	reordered := c.together || len(c.deferrals) > 0
	return t.task != "" && t == c.alone && !reordered
}

func (c *virtualClock) park(ctx context.Context, class int) {
	t := deliveryOf(ctx)
	c.mu.Lock()
	if c.wouldGoNext(turn{t.ID, class}) {
		c.letGo(turn{t.ID, class})
		c.mu.Unlock()
		return
	}
	released := make(chan struct{})
	c.push(0, class, t.order, event{t.ID, func() { close(released) }})
	c.mu.Unlock()
	<-released
}

// addParking is an APIOption. Operations that have no retry loop are left alone.
func (c *virtualClock) addParking(stack *middleware.Stack) error {
	if _, retried := stack.Finalize.Get("Retry"); !retried {
		return nil
	}
	if err := stack.Finalize.Insert(attemptParking{c}, "Retry", middleware.After); err != nil {
		return err
	}
	return stack.Finalize.Add(sendParking{c}, middleware.After)
}

type attemptParking struct{ *virtualClock }

func (attemptParking) ID() string { return "CutoffParkAttempt" }

func (p attemptParking) HandleFinalize(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	p.park(ctx, classAttempt)
	out, metadata, err := next.HandleFinalize(ctx, in)
	if err != nil {
		// Attempts that time out together draw on one retry bucket.
		p.park(ctx, classUnwind)
	}
	return out, metadata, err
}

type sendParking struct{ *virtualClock }

func (sendParking) ID() string { return "CutoffParkSend" }

func (p sendParking) HandleFinalize(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
	p.park(ctx, classSend)
	return next.HandleFinalize(ctx, in)
}
