package subject

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"strings"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/schema"
)

// framing is how a response's body is divided.
type framing int

const (
	// whole is an answer only once it has all come.
	whole framing = iota
	chunks
	serverSentEvents
	jsonLines
)

// response reads a service's response as it comes, and passes on each piece of text.
type response struct {
	spec           *schema.HTTP
	emit, passOver func(text string)

	status  int
	framing framing
	body    []byte
	// read is how much of the body has been divided into lines.
	read int
	// name and data are those of the server-sent event in hand.
	name string
	data []string

	events
}

func (r *response) begin(status int, header http.Header) {
	r.status = status
	mediaType, _, _ := mime.ParseMediaType(header.Get("Content-Type"))
	_, subtype, _ := strings.Cut(mediaType, "/")
	switch subtype = strings.TrimPrefix(subtype, "x-"); {
	case status/100 != 2:
	case subtype == "event-stream":
		r.framing = serverSentEvents
	case subtype == "ndjson", subtype == "jsonl", subtype == "jsonlines", subtype == "json-lines":
		r.framing = jsonLines
	case r.spec.Stream != schema.HTTPStream{}:
		// Frameworks give a generator's lines any type, or none.
		r.framing = jsonLines
	case r.spec.Result == "" && r.spec.Degraded == "":
		r.framing = chunks
	}
}

// errDone ends the reading, as a client's does once it has been told that the answer is whole.
var errDone = errors.New("the stream is done")

// ErrUnread comes with the whole body of a stream in whose events no text was found.
var ErrUnread = errors.New("no text was found in the events")

func (r *response) Write(p []byte) (int, error) {
	r.body = append(r.body, p...)
	switch r.framing {
	case whole:
	case chunks:
		r.emit(string(p))
	default:
		end := r.read + bytes.LastIndexByte(r.body[r.read:], '\n') + 1
		r.readLines(end)
	}
	if r.done {
		return len(p), errDone
	}
	return len(p), nil
}

func (r *response) readLines(end int) {
	for line := range strings.Lines(string(r.body[r.read:end])) {
		line = strings.TrimRight(line, "\r\n")
		field, value, _ := strings.Cut(line, ":")
		value = strings.TrimPrefix(value, " ")
		switch {
		case r.framing == jsonLines:
			r.take("", line)
		case line == "":
			r.dispatch()
		case field == "event":
			r.name = value
		case field == "data":
			r.data = append(r.data, value)
		}
	}
	r.read = end
}

// dispatch drops an event that has no data, as a browser does.
func (r *response) dispatch() {
	if r.data != nil {
		r.take(r.name, strings.Join(r.data, "\n"))
	}
	r.name = ""
	r.data = nil
}

// result is the released text, or why there is none. broken is the error of the connection, if it had one.
func (r *response) result(broken error) (string, error) {
	if r.framing == jsonLines && broken == nil {
		r.readLines(len(r.body))
	}
	switch done := r.spec.Stream.Done; {
	case r.failure != nil:
		return "", r.failure
	case broken != nil && !r.done:
		return "", broken
	case r.framing == whole || r.framing == chunks:
	case done != "" && !r.done:
		return "", &Failure{Message: fmt.Sprintf("the stream ended with no %q event (subject.http.stream.done)", done)}
	case r.text.Len() > 0 || r.final != "":
		return cmp.Or(r.final, r.text.String()), nil
	case r.spec.Result == "":
		return string(r.body), ErrUnread
	}
	return r.wholeResult()
}

func (r *response) wholeResult() (string, error) {
	root, _ := fastjson.ParseBytes(r.body) // nil, and so without fields, if the reply is not JSON
	switch {
	case at(root, r.spec.Degraded).GetBool():
		return "", ErrDegraded
	case r.status/100 != 2:
		return "", &Failure{
			Reason:  string(root.GetStringBytes("reason")),
			Message: fmt.Sprintf("HTTP %d: %.300s", r.status, r.body),
		}
	case r.spec.Result == "":
		return string(r.body), nil
	}
	result := at(root, r.spec.Result)
	if result == nil {
		return "", &Failure{Message: fmt.Sprintf("HTTP %d with nothing at %q (subject.http.result): %.300s",
			r.status, r.spec.Result, r.body)}
	}
	return textOf(result), nil
}

// at is nil for no path, and where a path leads to nothing or to null.
func at(root *fastjson.Value, path string) *fastjson.Value {
	if path == "" {
		return nil
	}
	value := root.Get(strings.Split(path, ".")...)
	if value == nil || value.Type() == fastjson.TypeNull {
		return nil
	}
	return value
}

func textOf(value *fastjson.Value) string {
	if value.Type() == fastjson.TypeString {
		return string(value.GetStringBytes())
	}
	return value.String()
}
