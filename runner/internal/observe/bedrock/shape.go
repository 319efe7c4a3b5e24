package bedrock

import (
	"cmp"
	"net/http"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// The ways in which a stream can end, beside an exception, [KindReset] and [KindSilence].
const (
	// EndEarly is a body that ends properly, with no stop event.
	EndEarly = "early"
	// EndTorn is a body that ends within a frame.
	EndTorn = "torn"
)

// Endings lists every way in which a stream can be made to fail.
var Endings = []string{
	EndEarly, EndTorn, KindReset, KindSilence, "ThrottlingException", "ServiceUnavailableException",
	"InternalServerException", "ValidationException", "ModelStreamErrorException", "ModelTimeoutException",
}

// When a stream's headers come: at once, or with its first frame.
const (
	HeadersEarly = "early"
	HeadersLate  = "late"
)

// Shape is how a reply comes if it is streamed. The zero value is a whole stream, at the service's pace.
type Shape struct {
	FirstToken *time.Duration
	// NoText makes it end before its first text.
	NoText bool
	// Pause follows the first text.
	Pause time.Duration
	// End is one of [Endings], or empty.
	End     string
	Headers string
}

const (
	// DefaultPace is the longest gap in a stream that has no pause. Real ones have more frames, which only cost time.
	DefaultPace = 500 * time.Millisecond
	leastPieces = 4
	mostPieces  = 10_000
)

// stream is a reply's text in pieces, each with its time from the send.
type stream struct {
	// The first piece comes at firstToken, and the others evenly from second to last.
	firstToken, second, last, end time.Duration
	pieces                        int
	// firstWord is the first piece, so that a reader who waits for whole words does not wait long.
	firstWord, rest string
	ending          string
	earlyHeaders    bool

	outlet
}

// shape makes a good reply that takes so long into a stream, or else into what a plain
// request gets of the same trouble. It reports whether the reply ever ends.
func (b *Bedrock) shape(x *exchange, shape Shape, takes time.Duration) (ends bool) {
	x.content.latency = takes
	if x.request.Streams() {
		x.stream = b.newStream(x, shape)
	}
	if shape.End != "" && shape.End != KindSilence {
		x.reply = brokenReply(x.request, shape.End)
	}
	if s := x.stream; s != nil && s.pieces > 0 {
		// Zero would say that no text came.
		x.reply.FirstToken = max(s.firstToken, 1)
		x.reply.LongestGap = max(s.second-s.firstToken, s.at(2)-s.second, s.end-s.last)
	}
	return shape.End != KindSilence
}

func brokenReply(request *incoming, end string) wire.Reply {
	kind := end
	switch {
	case (end == EndEarly || end == EndTorn) && request.Streams():
		kind = wire.Incomplete
	case end == EndEarly || end == EndTorn:
		kind = wire.Reset
	case end == "ModelStreamErrorException" && !request.Streams():
		kind = "ModelErrorException"
	case end == "ModelTimeoutException" && request.Operation == wire.ConverseStream:
		// ConverseStream has no such event.
		kind = "ModelStreamErrorException"
	}
	reply := wire.Reply{Status: wire.Errors[kind], Error: kind, Cause: wire.CauseScripted}
	if request.Streams() {
		reply.Status = http.StatusOK
	}
	return reply
}

func (b *Bedrock) newStream(x *exchange, shape Shape) *stream {
	s := &stream{firstToken: x.content.firstToken, end: x.content.latency, ending: shape.End}
	// Nobody knows which AWS does, so a task's sends take turns.
	headers := cmp.Or(shape.Headers, b.config.Headers)
	s.earlyHeaders = headers == HeadersEarly || headers == "" && (x.taskHash+uint64(x.Number))%2 == 0
	if shape.NoText {
		return s
	}

	// A stream that fails has all its text, so that only its end gives the fault away.
	resumes := s.firstToken + shape.Pause
	s.last = s.end
	if shape.End != "" {
		s.last -= (s.end - resumes) / 10
	}
	pace := cmp.Or(b.config.Pace, DefaultPace)
	s.pieces = int(min(max((s.last-resumes+pace-1)/pace+2, leastPieces), mostPieces))
	s.second = resumes
	if shape.Pause == 0 {
		s.second += (s.last - resumes) / time.Duration(s.pieces-1)
	}

	s.firstWord = firstPiece(x.content.text)
	s.rest = x.content.text[len(s.firstWord):]
	return s
}

// firstPiece is the first word or, if there is only one, half of it.
func firstPiece(text string) string {
	if space := strings.IndexByte(text, ' '); space >= 0 {
		return text[:space+1]
	}
	return text[:runeEnd(text, (len(text)+1)/2)]
}

// at is when a piece is due.
func (s *stream) at(piece int) time.Duration {
	switch piece {
	case 0:
		return s.firstToken
	case s.pieces - 1:
		return s.last
	}
	return s.second + (s.last-s.second)/time.Duration(s.pieces-2)*time.Duration(piece-1)
}

func (s *stream) text(piece int) string {
	if piece == 0 {
		return s.firstWord
	}
	offset := func(piece int) int { return runeEnd(s.rest, len(s.rest)*piece/(s.pieces-1)) }
	return s.rest[offset(piece-1):offset(piece)]
}

// runeEnd moves an offset on to the end of any character that it is within.
func runeEnd(text string, offset int) int {
	for offset < len(text) && !utf8.RuneStart(text[offset]) {
		offset++
	}
	return offset
}
