package bedrock

import (
	"bytes"
	"encoding/base64"
	"strconv"
	"strings"

	"github.com/aws/smithy-go/eventstream"
)

// framer encodes the frames of streams. Most come again and again, so it keeps the short ones.
type framer struct {
	encoder *eventstream.Encoder
	// known is by payload, since no two kinds of event have the same one.
	known   map[string][]byte
	payload []byte
}

const (
	mostKnown    = 4096
	longestKnown = 256
)

func (f *framer) encode(messageType, typeHeader, name string, payload []byte) []byte {
	if f.encoder == nil {
		f.encoder = eventstream.NewEncoder()
	}
	var frame bytes.Buffer
	// The names are short, and a Buffer takes anything.
	_ = f.encoder.Encode(&frame, eventstream.Message{Payload: payload, Headers: eventstream.Headers{
		{Name: typeHeader, Value: eventstream.StringValue(name)},
		{Name: eventstream.ContentTypeHeader, Value: eventstream.StringValue("application/json")},
		{Name: eventstream.MessageTypeHeader, Value: eventstream.StringValue(messageType)},
	}})
	return frame.Bytes()
}

// begin gives room for an event's fields.
func (f *framer) begin(fields string) []byte { return append(append(f.payload[:0], '{'), fields...) }

// event sends what was begun, with the padding that real events have.
func (f *framer) event(s *stream, name string, begun []byte) {
	f.payload = begun
	f.payload = append(f.payload, `,"p":"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456"}`...)
	frame := f.known[string(f.payload)]
	if frame == nil {
		frame = f.encode(eventstream.EventMessageType, eventstream.EventTypeHeader, name, f.payload)
		f.keep(frame)
	}
	s.pending = append(s.pending, frame...)
}

func (f *framer) keep(frame []byte) {
	if f.known == nil || len(f.known) == mostKnown {
		f.known = map[string][]byte{}
	}
	if len(f.payload) <= longestKnown {
		f.known[string(f.payload)] = frame
	}
}

func (f *framer) chunks(x *exchange, chunks []object) {
	for _, chunk := range chunks {
		fields := base64.StdEncoding.AppendEncode(f.begin(`"bytes":"`), x.encodeForModel(chunk))
		f.event(x.stream, "chunk", append(fields, '"'))
	}
}

func (f *framer) opening(x *exchange) {
	if d := x.request.dialect; d != nil {
		if d.opening != nil {
			f.chunks(x, d.opening(x))
		}
		return
	}
	f.event(x.stream, "messageStart", f.begin(`"role":"assistant"`))
	if x.content.tool == "" {
		return
	}
	fields := f.begin(`"contentBlockIndex":0,"start":{"toolUse":{"toolUseId":"tooluse_`)
	fields = strconv.AppendInt(fields, int64(x.Number), 10)
	fields = appendString(append(fields, `","name":`...), x.content.tool)
	f.event(x.stream, "contentBlockStart", append(fields, "}}"...))
}

func (f *framer) piece(x *exchange, text string) {
	switch d := x.request.dialect; {
	case d != nil:
		f.chunks(x, d.piece(x, text))
	case x.content.tool == "":
		fields := appendString(f.begin(`"contentBlockIndex":0,"delta":{"text":`), text)
		f.event(x.stream, "contentBlockDelta", append(fields, '}'))
	default:
		fields := appendString(f.begin(`"contentBlockIndex":0,"delta":{"toolUse":{"input":`), text)
		f.event(x.stream, "contentBlockDelta", append(fields, "}}"...))
	}
}

func (f *framer) closing(x *exchange) {
	if d := x.request.dialect; d != nil {
		chunks := d.closing(x)
		chunks[len(chunks)-1]["amazon-bedrock-invocationMetrics"] = x.invocationMetrics()
		f.chunks(x, chunks)
		return
	}
	f.event(x.stream, "contentBlockStop", f.begin(`"contentBlockIndex":0`))
	f.event(x.stream, "messageStop", appendString(f.begin(`"stopReason":`), x.reply.StopReason))
	f.event(x.stream, "metadata", x.appendUsage(f.begin("")))
}

func (x *exchange) invocationMetrics() object {
	u := x.content.usage
	metrics := object{
		"inputTokenCount": u.Input, "outputTokenCount": u.Output,
		"invocationLatency": x.content.latency.Milliseconds(), "firstByteLatency": x.stream.firstToken.Milliseconds(),
	}
	if u.CacheRead+u.CacheWrite > 0 {
		metrics["cacheReadInputTokenCount"] = u.CacheRead
		metrics["cacheWriteInputTokenCount"] = u.CacheWrite
	}
	return metrics
}

// exception has the error's name with a small first letter, as the API model does.
func (f *framer) exception(x *exchange) {
	kind := x.reply.Error
	name := strings.ToLower(kind[:1]) + kind[1:]
	payload := failure(x.reply.Status, kind, x.content.message).body
	frame := f.encode(eventstream.ExceptionMessageType, eventstream.ExceptionTypeHeader, name, payload)
	x.stream.pending = append(x.stream.pending, frame...)
}

// tear sends half of a frame.
func (f *framer) tear(x *exchange) {
	s := x.stream
	whole := len(s.pending)
	f.piece(x, "")
	s.pending = s.pending[:whole+tornLength]
}

// tornLength ends a frame within its headers.
const tornLength = 40
