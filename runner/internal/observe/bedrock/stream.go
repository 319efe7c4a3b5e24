package bedrock

import (
	"context"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// outlet is where a stream's frames wait for its client. It is guarded by the service's lock.
type outlet struct {
	// began is the time of the send, and due the time from then of the next step.
	began, due time.Duration
	// sent counts the pieces.
	sent    int
	pending []byte
	// err follows the pending frames: io.EOF, unless the connection breaks.
	err error
	// changed has a token once there is more of either. It is nil if all came at once.
	changed chan struct{}
	// opened is set once the headers may go.
	opened bool
}

// startStream lets a stream's frames fall due, whether or not its client reads them.
func (b *Bedrock) startStream(x *exchange) {
	s := x.stream
	s.began = b.config.Clock.Now()
	s.changed = make(chan struct{}, 1)
	if s.earlyHeaders {
		x.open()
	}
	var step func()
	step = func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		over := b.flow(x, max(b.config.Clock.Now()-s.began, s.due))
		if len(s.pending) > 0 || s.err != nil {
			x.open()
			s.signal()
		}
		if !over {
			b.scheduleStep(x, step)
		}
	}
	b.scheduleStep(x, step)
}

func (b *Bedrock) scheduleStep(x *exchange, step func()) {
	s := x.stream
	s.due = s.end
	if s.sent < s.pieces && !x.gone {
		s.due = s.at(s.sent)
	}
	b.config.Clock.After(max(s.began+s.due-b.config.Clock.Now(), 0), step)
}

func (x *exchange) open() {
	if !x.stream.opened {
		x.stream.opened = true
		close(x.done)
	}
}

func (o *outlet) signal() {
	select {
	case o.changed <- struct{}{}:
	default:
	}
}

// sendPiece gives a newline a frame to itself, as a model's tokens often do.
func (b *Bedrock) sendPiece(x *exchange, text string) {
	for {
		line, rest, found := strings.Cut(text, "\n")
		if line != "" || !found {
			b.framer.piece(x, line)
		}
		if !found {
			return
		}
		b.framer.piece(x, "\n")
		text = rest
	}
}

// fillRead lets the first text through LiteLLM, which decodes only whole reads. A real stream
// has that many bytes within a few tokens, so empty pieces make them up.
func (b *Bedrock) fillRead(x *exchange) {
	const read = 1024
	s := x.stream
	for filled := (len(s.pending) + read - 1) / read * read; len(s.pending) < filled; {
		b.framer.piece(x, "")
	}
}

// flow sends all that is due so long after the send, and reports whether that was the last.
func (b *Bedrock) flow(x *exchange, elapsed time.Duration) (over bool) {
	s := x.stream
	for ; s.sent < s.pieces && s.at(s.sent) <= elapsed && !x.gone; s.sent++ {
		if s.sent == 0 {
			b.observeToken(x)
			b.framer.opening(x)
		}
		b.sendPiece(x, s.text(s.sent))
		if s.sent == 0 && s.end > s.firstToken {
			b.fillRead(x)
		}
	}
	if elapsed < s.end {
		return false
	}
	if s.ending != KindSilence {
		b.finish(x)
		b.endStream(x)
	}
	return true
}

// observeToken leaves it to the reply to tell a server's log, which no rules follow.
func (b *Bedrock) observeToken(x *exchange) {
	if !b.config.Stateless {
		b.config.Observe(&wire.Event{Kind: wire.Token, Task: x.Task, Number: x.Number})
	}
}

func (b *Bedrock) endStream(x *exchange) {
	if x.gone {
		return
	}
	s := x.stream
	s.err = io.EOF
	switch s.ending {
	case "":
		b.framer.closing(x)
	case EndEarly:
	case EndTorn:
		b.framer.tear(x)
	case KindReset:
		// This is what Go's transport makes of a connection that is cut.
		s.err = io.ErrUnexpectedEOF
	default:
		b.framer.exception(x)
	}
}

// leaveStream is for a client that will read no more.
func (b *Bedrock) leaveStream(x *exchange, why error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.hangUp(x)
	x.stream.pending = nil
	x.stream.err = why
	x.stream.signal()
}

// nextFrames waits for frames or for the end, and may return both. It takes spare in exchange.
func (b *Bedrock) nextFrames(x *exchange, spare []byte) ([]byte, error) {
	s := x.stream
	for {
		b.mu.Lock()
		frames := s.pending
		err := s.err
		if len(frames) > 0 || err != nil {
			s.pending = spare[:0]
			b.mu.Unlock()
			return frames, err
		}
		b.mu.Unlock()
		select {
		case <-s.changed:
		case <-b.closed:
			return nil, errReset
		}
	}
}

// streamBody is a stream in memory.
type streamBody struct {
	service *Bedrock
	*exchange
	frames []byte
	read   int
	err    error
	// unwatch stops watching the request's context.
	unwatch func() bool
}

func (b *Bedrock) newStreamBody(ctx context.Context, x *exchange) *streamBody {
	return &streamBody{service: b, exchange: x, unwatch: b.watchClient(ctx, x)}
}

func (b *Bedrock) watchClient(ctx context.Context, x *exchange) (stop func() bool) {
	return context.AfterFunc(ctx, func() { b.leaveStream(x, ctx.Err()) })
}

func (s *streamBody) Read(p []byte) (int, error) {
	if s.read == len(s.frames) && s.err == nil {
		s.frames, s.err = s.service.nextFrames(s.exchange, s.frames)
		s.read = 0
	}
	if s.read == len(s.frames) {
		return 0, s.err
	}
	n := copy(p, s.frames[s.read:])
	s.read += n
	return n, nil
}

func (s *streamBody) Close() error {
	s.unwatch()
	s.service.leaveStream(s.exchange, http.ErrBodyReadAfterClose)
	return nil
}

// writeStream sends each frame as it falls due.
func (b *Bedrock) writeStream(ctx context.Context, w http.ResponseWriter, x *exchange) {
	flusher := http.NewResponseController(w)
	if x.stream.changed != nil {
		defer b.watchClient(ctx, x)()
		_ = flusher.Flush() // the context tells of a client that has gone
	}
	var frames []byte
	for {
		var end error
		frames, end = b.nextFrames(x, frames)
		_, _ = w.Write(frames)
		if end == io.EOF { //nolint:errorlint // it is never wrapped
			return
		}
		_ = flusher.Flush()
		if end != nil {
			panic(http.ErrAbortHandler)
		}
	}
}
