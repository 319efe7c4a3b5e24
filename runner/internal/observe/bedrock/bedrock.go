// Package bedrock is an inert Bedrock Runtime: it runs no model. It speaks the real
// wire format, in memory or over HTTP, and answers from a script or from a
// model of quota and latency.
package bedrock

import (
	"context"
	"errors"
	"hash/fnv"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

const (
	// DefaultOutput is the length in tokens of an answer that nothing else sets.
	DefaultOutput = 100
	// MaxSends is where a task's sends stop getting replies, which ends a retry
	// loop that would otherwise never let virtual time move.
	MaxSends = 2000
)

// Config is what the service assumes.
type Config struct {
	// Routes[0] takes every request that matches no other.
	Routes []Route
	Pools  []Limits
	// Refill is "fixed", "sliding" or "bucket".
	Refill string
	// OtherRefills are the rules that [Bedrock.AnyRefill] speaks for.
	OtherRefills []string
	// DefaultMaxTokens is the ceiling of a request that sends none.
	DefaultMaxTokens int64
	Answer           Answer
	// Passes reports whether text passes the content rule.
	Passes func(text string) bool
	// NumberBodies fills in [wire.Request.Body].
	NumberBodies bool
	// Gateway, if it has more than one attempt, resends in front of the service.
	Gateway Gateway
	Seed    uint64
	// Headers says when those of a stream come, and Pace is the longest gap between its frames. Both may be zero.
	Headers string
	Pace    time.Duration

	Clock Clock
	// Observe is called for each event, one at a time, and must not call back.
	Observe func(*wire.Event)
	// Attribute names the task of a request that carries no marker, if it can.
	Attribute func(context.Context) string
	// Stateless forgets each task at once, for a server that runs without end.
	Stateless bool
}

// Clock is the run's time, virtual or real.
type Clock interface {
	Now() time.Duration
	// After calls f once d has passed, never before After returns.
	After(d time.Duration, f func())
}

// Size is what the runner declares of a task, beyond its prompt. Its cache reads are the most that can be hits.
type Size struct {
	Output, CacheRead, CacheWrite int64
	// Invalid makes the service refuse the input.
	Invalid bool
}

// Bedrock is the service. It is safe for concurrent use.
type Bedrock struct {
	config Config
	answer quotable
	closed chan struct{}

	mu         sync.Mutex
	quotas     []*quota
	tasks      map[string]*task
	script     script
	cache      cache
	framer     framer
	conditions []Condition
	// requests numbers the sends that belong to no task.
	requests int
}

type task struct {
	size        Size
	sends       int
	invocations []string
	bodies      []uint64
	// replied is the usage of its latest answer.
	replied *wire.Usage
	// texts has that of each of its replies.
	texts []string
	// vectors has every one that it was given.
	vectors [][]float32
	// ownWords is how much like the answer its requests were before it had one, as when they list the labels.
	ownWords float64
}

// New returns a service with full quotas and no script.
func New(config Config) *Bedrock {
	b := &Bedrock{
		config: config,
		answer: newQuotable(config.Answer),
		closed: make(chan struct{}),
		tasks:  map[string]*task{},
	}
	for _, limits := range config.Pools {
		q := newQuota(limits, config.Refill)
		for _, refill := range config.OtherRefills {
			q.rivals = append(q.rivals, newQuota(limits, refill))
		}
		b.quotas = append(b.quotas, q)
	}
	return b
}

// SetSize sets the size of a task's unscripted replies.
func (b *Bedrock) SetSize(id string, size Size) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.task(id).size = size
}

// Forget drops what is known of a task that has ended.
func (b *Bedrock) Forget(id string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.tasks, id)
}

// Close resets every open request, and any that come later.
func (b *Bedrock) Close() { close(b.closed) }

func (b *Bedrock) task(id string) *task {
	t := b.tasks[id]
	if t == nil {
		t = &task{size: Size{Output: DefaultOutput}}
		if id != "" && !b.config.Stateless {
			b.tasks[id] = t
		}
	}
	return t
}

var errReset = errors.New("read: connection reset by peer")

// exchange is one send, from its arrival to its reply.
type exchange struct {
	wire.Ref
	request *incoming
	route   *Route
	// hold is nil for an error that costs no quota.
	hold    *hold
	reply   wire.Reply
	content content
	// stream is nil unless the reply comes in frames.
	stream   *stream
	taskHash uint64
	random   rand.PCG
	// done is closed once the headers may go.
	done chan struct{}
	// The client has hung up, or been given its reply.
	gone, finished bool
}

// send plays one request to its end or, for a stream, to its headers.
func (b *Bedrock) send(ctx context.Context, c *incoming) (*exchange, error) {
	b.mu.Lock()
	x, wait, answers := b.admit(c)
	if answers && wait == 0 && b.config.Stateless {
		b.finishAtOnce(x)
		b.mu.Unlock()
		return x, x.err()
	}
	x.done = make(chan struct{})
	if x.stream != nil {
		b.startStream(x)
	} else if answers {
		b.config.Clock.After(wait, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.finish(x)
			close(x.done)
		})
	}
	b.mu.Unlock()

	err := errReset
	select {
	case <-x.done:
		return x, x.err()
	case <-b.closed:
	case <-ctx.Done():
		err = ctx.Err()
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hangUp(x)
	return nil, err
}

func (b *Bedrock) finishAtOnce(x *exchange) {
	if x.stream == nil {
		b.finish(x)
		return
	}
	const usualLength = 2048
	x.stream.pending = make([]byte, 0, usualLength)
	b.flow(x, 0)
}

func (b *Bedrock) hangUp(x *exchange) {
	if !x.finished && !x.gone {
		x.gone = true
		b.config.Observe(&wire.Event{Kind: wire.HangUp, Task: x.Task, Number: x.Number})
	}
}

func (x *exchange) err() error {
	if x.stream == nil && x.reply.Error == wire.Reset {
		return errReset
	}
	return nil
}

// admit records a send and decides its reply, if it gets one, and when.
func (b *Bedrock) admit(c *incoming) (x *exchange, wait time.Duration, answers bool) {
	t := b.task(c.task)
	t.sends++
	x = &exchange{Ref: wire.Ref{Task: c.task, Number: t.sends}, request: c}
	if c.task == "" || b.config.Stateless {
		b.requests++
		x.Number = b.requests
	}
	// Seeding by task and send keeps one task's draws from shifting another's.
	id := fnv.New64a()
	_, _ = id.Write([]byte(c.task))
	x.taskHash = id.Sum64()
	x.random.Seed(b.config.Seed+uint64(x.Number), x.taskHash)

	request := c.Request
	x.route = &b.config.Routes[c.route]
	request.Route = x.route.Name
	request.Invocation = t.invocationOf(c)
	if b.config.NumberBodies {
		request.Body = number(&t.bodies, c.digest, false)
	}
	quoted := b.quoted(c, t)
	request.Input += quoted
	request.Unforeseen += quoted
	cached := b.useCache(c, t.size)
	request.Input -= cached.read
	if c.Caching {
		request.Unforeseen += cached.missed
	}
	size := t.size
	size.CacheRead = cached.read
	size.CacheWrite = cached.written
	b.config.Observe(&wire.Event{Kind: wire.Sent, Task: x.Task, Number: x.Number, Request: &request})

	if t.sends > MaxSends {
		return x, 0, false
	}
	if c.invalid != "" {
		x.fail("ValidationException", wire.CauseInvalid, c.invalid)
		return x, 0, true
	}
	if scripted := b.script.next(c.task, request.Route); scripted != nil {
		wait, answers = b.play(x, scripted, &request, size)
	} else {
		wait = b.model(x, &request, size)
		answers = true
	}
	if x.reply.Usage != nil {
		b.keepCached(c, wait)
		t.replied = x.reply.Usage
	}
	if request.Embedding && x.reply.Error == "" {
		x.drawVectors()
	}
	if x.content.text != "" && !b.config.Stateless {
		t.texts = append(t.texts, x.content.text)
		t.vectors = append(t.vectors, x.content.vectors...)
	}
	return x, wait, answers
}

// model decides an unscripted reply, and returns how long it takes.
func (b *Bedrock) model(x *exchange, request *wire.Request, size Size) time.Duration {
	now := b.config.Clock.Now()
	quota := b.quotas[x.route.Pool]
	condition, later := b.conditionAt(now, x.route)
	switch {
	case condition.Outage:
		x.fail("ServiceUnavailableException", wire.CauseOutage, outageMessage)
		return 0
	case size.Invalid:
		x.fail("ValidationException", wire.CauseInvalid, "Input is too long for requested model.")
		return 0
	case condition.CapacityErrors > 0 && rand.New(&x.random).Float64() < condition.CapacityErrors:
		x.fail("ServiceUnavailableException", wire.CauseCapacity, "")
		return 0
	}

	var cause wire.Cause
	held, final := x.charges(request, size)
	x.hold, cause = quota.take(now, held, final)
	if x.hold == nil {
		x.fail("ThrottlingException", cause, quota.message(cause))
		x.reply.Overheld = (cause == wire.CauseTPM || cause == wire.CauseNeighbour) && quota.overheld(now, held, final)
		return 0
	}
	b.succeed(x, request, size, b.config.Answer, "")
	wait := b.latency(x, condition.Slowdown)
	at, down := firstOutage(later, now+wait)
	switch {
	case !down:
		b.shape(x, Shape{}, wait)
		return wait
	case request.Streams() && at-now > x.content.firstToken:
		b.shape(x, Shape{End: "ServiceUnavailableException"}, at-now)
		x.reply.Cause = wire.CauseOutage
		x.content.message = outageMessage
	default:
		x.fail("ServiceUnavailableException", wire.CauseOutage, outageMessage)
	}
	return at - now
}

// charges gives what a request holds of its quota while it runs, and what it settles at.
func (x *exchange) charges(request *wire.Request, size Size) (held, final int64) {
	output := min(size.Output, request.MaxTokens)
	return request.Held(), wire.Units(request.Input, output, x.route.Burndown)
}

// invocationOf takes a retry that names no invocation, as Anthropic's do, for one of the latest.
func (t *task) invocationOf(c *incoming) int {
	if c.invocation == "" && c.SDKAttempt > 1 && len(t.invocations) > 0 {
		return len(t.invocations)
	}
	return number(&t.invocations, c.invocation, c.invocation == "")
}

// number gives value's place among those seen, from 1.
func number[T comparable](seen *[]T, value T, alwaysNew bool) int {
	if i := slices.Index(*seen, value); i >= 0 && !alwaysNew {
		return i + 1
	}
	*seen = append(*seen, value)
	return len(*seen)
}

func (x *exchange) fail(kind string, cause wire.Cause, message string) {
	x.reply = wire.Reply{Status: wire.Errors[kind], Error: kind, Cause: cause}
	x.content.message = message
}

func (b *Bedrock) succeed(x *exchange, request *wire.Request, size Size, answer Answer, stopReason string) {
	switch {
	case request.Embedding:
		// Nothing can be wrong with vectors that came.
		size.Output = 0
		stopReason = "end_turn"
	case size.Output > request.MaxTokens:
		// The text stays whole, so that only the stop reason gives the cut away.
		size.Output = request.MaxTokens
		stopReason = "max_tokens"
	case stopReason != "":
	case answer.Tool != "":
		stopReason = "tool_use"
	default:
		stopReason = "end_turn"
	}
	written := min(size.CacheWrite, request.Input)
	x.content = content{text: answer.markedFor(x.Ref, size.Output), tool: answer.Tool}
	x.reply = wire.Reply{
		Status: 200, StopReason: stopReason, BadContent: !request.Embedding && !b.config.Passes(answer.Text),
		Usage: &wire.Usage{
			Input:      request.Input - written,
			Output:     size.Output,
			CacheRead:  size.CacheRead,
			CacheWrite: written,
		},
	}
	x.content.usage = x.reply.Usage
}

// latency draws how long a reply takes, and notes when its first text would come.
func (b *Bedrock) latency(x *exchange, factor float64) time.Duration {
	model := x.route.Latency
	usage := x.reply.Usage
	if model.Spread > 0 {
		factor *= math.Exp(model.Spread * rand.New(&x.random).NormFloat64())
	}
	scaled := func(d time.Duration) time.Duration {
		const longest = float64(1000 * time.Hour)
		if factor == 1 {
			return d
		}
		return time.Duration(min(float64(d)*factor, longest))
	}
	firstToken := model.Base + model.PerInputToken*time.Duration(usage.Input+usage.CacheWrite)
	x.content.firstToken = scaled(firstToken)
	return scaled(firstToken + model.PerOutputToken*time.Duration(usage.Output))
}

// finish settles the quota whether or not the client is still there.
func (b *Bedrock) finish(x *exchange) {
	if x.hold != nil {
		b.quotas[x.route.Pool].settle(b.config.Clock.Now(), x.hold)
	}
	x.finished = true
	x.reply.Unheard = x.gone
	reply := x.reply
	b.config.Observe(&wire.Event{Kind: wire.Replied, Task: x.Task, Number: x.Number, Reply: &reply})
}
