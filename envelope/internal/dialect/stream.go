package dialect

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/aws/smithy-go/eventstream"

	"github.com/cutoff/cutoff/envelope/internal/core"
)

// Exception is an error that came within a stream.
type Exception struct {
	// Type is spelt as outside a stream, such as "ThrottlingException".
	Type, Message string
}

func (e *Exception) Error() string { return e.Type + ": " + e.Message }

// readers spare the decoder a read of the connection for each field. They never wait for more than has come.
var readers = sync.Pool{New: func() any { return bufio.NewReader(nil) }}

// Listener follows a stream as it is read.
type Listener interface {
	// Heard is given each frame's text, which may be empty.
	Heard(text string)
	HangUp()
}

// closingTime is how long a body gets to end after its last frame, which lets its connection be used again.
const closingTime = 100 * time.Millisecond

// ReadStream reads a stream that was asked for at sent, to its end.
func (d *Dialect) ReadStream(body io.Reader, sent time.Time, listener Listener) *Reply {
	frames := readers.Get().(*bufio.Reader)
	frames.Reset(body)
	defer readers.Put(frames)
	defer frames.Reset(nil)

	r := &Reply{}
	decoder := eventstream.NewDecoder()
	var payload []byte
	for count := 0; r.Err == nil; count++ {
		waiting := time.Now()
		frame, err := decoder.Decode(frames, payload)
		if err != nil {
			r.Err = r.endedBy(err, count)
			break
		}
		payload = frame.Payload
		r.fresh = ""
		r.Err = d.readFrame(r, &frame)
		if r.FirstToken > 0 {
			r.LongestGap = max(r.LongestGap, time.Since(waiting))
		} else if r.hasOutput {
			r.FirstToken = max(time.Since(sent), 1)
		}
		if r.Err == nil {
			listener.Heard(r.fresh)
		}
		if r.ended && r.Usage != nil {
			closing := time.AfterFunc(closingTime, listener.HangUp)
			_, _ = frames.WriteTo(io.Discard) // the answer is whole, whatever follows
			closing.Stop()
			break
		}
	}
	d.nameStop(r)
	return r
}

// endedBy says what is wrong with a stream that gives no more frames. After its stop event, only usage can be missing.
func (r *Reply) endedBy(err error, frames int) error {
	switch {
	case r.ended:
		return nil
	case frames > 0 && !r.understood:
		return fmt.Errorf("no frame is of a known kind: %w", ErrNotModelled)
	case errors.Is(err, io.EOF):
		return core.ErrIncomplete
	}
	return fmt.Errorf("%w: %w", core.ErrIncomplete, err)
}

func headerOf(frame *eventstream.Message, name string) string {
	value, _ := frame.Headers.Get(name).(eventstream.StringValue)
	return string(value)
}

func (d *Dialect) readFrame(r *Reply, frame *eventstream.Message) error {
	switch headerOf(frame, eventstream.MessageTypeHeader) {
	case eventstream.EventMessageType:
	case eventstream.ExceptionMessageType:
		var details struct{ Message string }
		_ = json.Unmarshal(frame.Payload, &details) // the type is enough
		return newException(headerOf(frame, eventstream.ExceptionTypeHeader), details.Message)
	default:
		code := headerOf(frame, eventstream.ErrorCodeHeader)
		return newException(code, headerOf(frame, eventstream.ErrorMessageHeader))
	}

	event := headerOf(frame, eventstream.EventTypeHeader)
	if d == Converse {
		return readConverseEvent(r, event, frame.Payload)
	}
	if event != "chunk" {
		return nil
	}
	var chunk struct{ Bytes []byte }
	if err := json.Unmarshal(frame.Payload, &chunk); err != nil {
		return fmt.Errorf("a chunk cannot be read: %w", err)
	}
	return d.chunk(r, chunk.Bytes)
}

func newException(name, message string) *Exception {
	if name == "" {
		return &Exception{"UnknownError", message}
	}
	return &Exception{strings.ToUpper(name[:1]) + name[1:], message}
}
