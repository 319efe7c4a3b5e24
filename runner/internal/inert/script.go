package inert

import (
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cutoff/cutoff/runner/internal/wire"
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
	Times      int
	After      *time.Duration
	Output     *int64
	Text       *string
	StopReason string
	RetryAfter time.Duration
	Message    string

	served int
}

type script struct {
	queues map[string][]*Reply
	// texts has each scripted answer between spaces.
	texts strings.Builder
}

// Queue adds a reply after those that its task already has.
func (b *Bedrock) Queue(r *Reply) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.script.queues == nil {
		b.script.queues = map[string][]*Reply{}
	}
	if r.Text != nil {
		b.script.texts.WriteString(" " + *r.Text + " ")
	}
	b.script.queues[r.Task] = append(b.script.queues[r.Task], r)
}

// Served counts the sends that a queued reply has answered.
func (b *Bedrock) Served(r *Reply) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return r.served
}

func (s *script) next(task string) *Reply {
	for _, name := range [...]string{task, AnyTask} {
		if queue := s.queues[name]; len(queue) > 0 {
			r := queue[0]
			if r.served++; r.served == r.Times {
				s.queues[name] = queue[1:]
			}
			return r
		}
	}
	return nil
}

// play fills in a scripted reply, and returns how long it takes.
func (b *Bedrock) play(x *exchange, r *Reply, request *wire.Request, size Size) (wait time.Duration) {
	if r.Kind == KindOK {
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
		b.succeed(x, request, size, answer, r.StopReason)
		wait = b.latency(x, 1)
	} else {
		x.fail(r.Kind, wire.CauseScripted, r.Message)
		if status, err := strconv.Atoi(r.Kind); err == nil {
			x.reply.Status = status
		}
		x.reply.RetryAfter = r.RetryAfter
	}
	if r.After != nil {
		wait = *r.After
	}
	x.content.latency = wait
	return wait
}

// Echoes reports whether text shares a word with the service's answer or a scripted one.
func (b *Bedrock) Echoes(text string) bool {
	if text == b.config.Answer.Text {
		return true
	}
	b.mu.Lock()
	said := strings.ToLower(b.config.Answer.Text + b.script.texts.String())
	b.mu.Unlock()
	isBreak := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	words := strings.FieldsFunc(said, isBreak)
	for word := range strings.FieldsFuncSeq(strings.ToLower(wire.WithoutPrompts(text)), isBreak) {
		if slices.Contains(words, word) && !slices.Contains(commonWords, word) {
			return true
		}
	}
	// The text may also be a short answer whole, or a piece cut from a longer one.
	const telling = 4
	text = strings.ToLower(text)
	return strings.Contains(said, " "+text+" ") || len(text) >= telling && strings.Contains(said, text)
}

// commonWords are as likely in an apology as in the default answer.
var commonWords = []string{"this", "is", "the", "answer"}
