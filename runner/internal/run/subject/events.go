package subject

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/valyala/fastjson"
)

// events is what a stream's events have told its caller so far.
type events struct {
	text strings.Builder
	// final is the whole answer, if an event had it at subject.http.result.
	final   string
	failure error
	// done is set once the caller has been told that there is no more.
	done bool
}

var (
	// textPaths are those of OpenAI's chat and Responses, Vercel's UI messages, Anthropic's events, plain ones and Ollama's.
	textPaths = []string{
		"choices.0.delta.content", "choices.0.text", "delta.text", "delta", "text", "token", "content", "chunk",
		"message.content",
	}
	// textTypes has each type of event that may hold the answer's text, and not reasoning or a copy of it.
	textTypes = []string{
		"", "message", "text-delta", "response.output_text.delta", "content_block_delta",
		"delta", "text", "token", "content", "chunk", "data",
	}
	failureTypes = []string{"error", "abort", "response.failed", "response.incomplete"}

	finishPaths = []string{"choices.0.finish_reason", "finishReason", "delta.stop_reason"}
	// failedFinishes gives the reason that each stands for. Any other, such as "other", shows a caller nothing wrong.
	failedFinishes = map[string]string{
		"length": "truncated", "max_tokens": "truncated",
		"content_filter": "content", "content-filter": "content", "refusal": "content", "error": "error",
	}
)

// take reads one event. name is empty if it has none.
func (r *response) take(name, data string) {
	if r.done {
		return
	}
	// Text that is a number or a word of JSON is still text.
	event, _ := fastjson.Parse(data)
	if event != nil && event.Type() == fastjson.TypeString {
		data = textOf(event)
	}
	if event != nil && event.Type() != fastjson.TypeObject {
		event = nil
	}
	kind := cmp.Or(string(event.GetStringBytes("type")), name)
	done := cmp.Or(r.spec.Stream.Done, "[DONE]")
	r.done = slices.Contains([]string{name, kind, data}, done) || marks(event, done)
	if r.failure == nil {
		r.failure = r.failureIn(event, name, kind, data)
	}
	if event == nil && r.failure != nil {
		return
	}
	if result := at(event, r.spec.Result); result != nil {
		r.final = textOf(result)
		return
	}

	var piece string
	switch {
	case event == nil && (r.done || data == "[DONE]"):
		return
	case r.spec.Stream.Text != "":
		piece = string(at(event, r.spec.Stream.Text).GetStringBytes())
	case !slices.Contains(textTypes, kind):
	case event == nil:
		piece = data
	default:
		piece = firstText(event, textPaths)
	}
	if piece == "" {
		eachString(event, r.passOver)
		if event == nil {
			r.passOver(data)
		}
		return
	}
	if r.done || marks(event, "done") {
		// A last event often has the whole answer again.
		piece = strings.TrimPrefix(piece, r.text.String())
	}
	r.text.WriteString(piece)
	r.emit(piece)
}

func eachString(value *fastjson.Value, visit func(string)) {
	if text := value.GetStringBytes(); len(text) > 0 {
		visit(string(text))
	}
	for _, element := range value.GetArray() {
		eachString(element, visit)
	}
	value.GetObject().Visit(func(_ []byte, field *fastjson.Value) { eachString(field, visit) })
}

func firstText(event *fastjson.Value, paths []string) string {
	for _, path := range paths {
		if text := at(event, path).GetStringBytes(); len(text) > 0 {
			return string(text)
		}
	}
	return ""
}

func (r *response) failureIn(event *fastjson.Value, name, kind, data string) error {
	notOK := event.Exists("ok") && !event.GetBool("ok")
	finish := failedFinishes[firstText(event, finishPaths)]
	own := r.spec.Stream.Failure
	isOwn := own != "" && (name == own || kind == own || marks(event, own) || strings.HasPrefix(data, own))
	switch {
	case at(event, r.spec.Degraded).GetBool():
		return ErrDegraded
	case name == "error", slices.Contains(failureTypes, kind), finish != "",
		marks(event, "error"), marks(event, "status=error"), notOK, isOwn:
		reason := cmp.Or(string(event.GetStringBytes("reason")), finish)
		return &Failure{Reason: reason, Message: fmt.Sprintf("an event of failure: %.300s", data)}
	}
	return nil
}

// marks takes PATH=VALUE, or the path of a field that must be neither false nor empty.
func marks(event *fastjson.Value, mark string) bool {
	path, want, compares := strings.Cut(mark, "=")
	value := at(event, path)
	switch {
	case value == nil:
		return false
	case compares:
		return textOf(value) == want
	}
	return value.Type() != fastjson.TypeFalse && textOf(value) != ""
}
