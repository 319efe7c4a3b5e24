package bedrock

import (
	"slices"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// The kinds of scripted reply, beside native error names and bare statuses.
const (
	KindOK      = "ok"
	KindSilence = "silence"
	KindReset   = wire.Reset
)

// AnyTask is the Task of a reply that serves whichever task has none of its own.
const AnyTask = "*"

// Forever is the Times of a reply that is never used up.
const Forever = -1

// Reply is a scripted answer. A nil field takes the service model's value.
type Reply struct {
	Task, Kind string
	// Route, if set, keeps it for a send on that route.
	Route      string
	Times      int
	After      *time.Duration
	Output     *int64
	Text       *string
	StopReason string
	RetryAfter time.Duration
	Message    string
	Shape

	served int
}

type script struct {
	queues map[string][]*Reply
	// texts has each scripted answer.
	texts []string
}

// Queue adds a reply after those that its task already has.
func (b *Bedrock) Queue(r *Reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.script.queues == nil {
		b.script.queues = map[string][]*Reply{}
	}
	if r.Text != nil {
		b.script.texts = append(b.script.texts, *r.Text)
	}
	b.script.queues[r.Task] = append(b.script.queues[r.Task], r)
}

// Served counts the sends that a queued reply has answered.
func (b *Bedrock) Served(r *Reply) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return r.served
}

func (s *script) next(task, route string) *Reply {
	for _, name := range [...]string{task, AnyTask} {
		queue := s.queues[name]
		i := slices.IndexFunc(queue, func(r *Reply) bool { return r.Route == "" || r.Route == route })
		if i < 0 {
			continue
		}
		r := queue[i]
		r.served++
		if r.served == r.Times {
			// The replies that were passed over move up, so that taking the first costs nothing.
			copy(queue[1:i+1], queue[:i])
			s.queues[name] = queue[1:]
		}
		return r
	}
	return nil
}

// play fills in a scripted reply, and says how long it takes, if it ever ends.
func (b *Bedrock) play(x *exchange, r *Reply, request *wire.Request, size Size) (wait time.Duration, ends bool) {
	if r.Kind == KindOK {
		return b.playAnswer(x, r, request, size)
	}
	x.fail(r.Kind, wire.CauseScripted, r.Message)
	if status, err := strconv.Atoi(r.Kind); err == nil {
		x.reply.Status = status
	}
	x.reply.RetryAfter = r.RetryAfter
	if r.After != nil {
		wait = *r.After
	}
	return wait, r.Kind != KindSilence
}

func (b *Bedrock) playAnswer(x *exchange, r *Reply, request *wire.Request, size Size) (wait time.Duration, ends bool) {
	answer := b.config.Answer
	if r.Text != nil {
		answer = Answer{Text: *r.Text}
		if isJSONObject(*r.Text) {
			answer.Tool = b.config.Answer.Tool
		}
	}
	if r.Output != nil {
		size.Output = *r.Output
	} else {
		size.Output = min(size.Output, request.MaxTokens)
	}
	// No quota refuses a scripted reply, but later sends find its tokens gone.
	if !r.NoText {
		held, final := x.charges(request, size)
		x.hold = b.quotas[x.route.Pool].force(b.config.Clock.Now(), held, final)
	}
	b.succeed(x, request, size, answer, r.StopReason)
	x.content.message = r.Message
	wait = b.latency(x, 1)
	x.content.firstToken, wait = r.times(x.content.firstToken, wait)
	return wait, b.shape(x, r.Shape, wait)
}

// times gives those of the first text and of the end, where the service's own would be the ones given.
func (r *Reply) times(usualFirstToken, usualEnd time.Duration) (firstToken, end time.Duration) {
	firstToken = usualFirstToken
	if r.After != nil {
		firstToken = max(*r.After-r.Pause, 0) / 10
	}
	if r.FirstToken != nil {
		firstToken = *r.FirstToken
	}
	switch {
	case r.After != nil && r.NoText:
		return 0, *r.After
	case r.After != nil:
		return firstToken, max(*r.After, firstToken+r.Pause)
	case r.NoText:
		return 0, usualFirstToken
	}
	return firstToken, firstToken + r.Pause + usualEnd - usualFirstToken
}
