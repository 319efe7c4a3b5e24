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
	done    bool
}

var (
	// textPaths are those of OpenAI's chat and Responses, Vercel's UI messages, Anthropic's events, and plain ones.
	textPaths = []string{
		"choices.0.delta.content", "choices.0.text", "delta.text", "delta", "text", "token", "content", "chunk",
	}
	// textTypes has each type of event that may hold the answer's text, and not reasoning or a copy of it.
	textTypes = []string{
		"", "message", "text-delta", "response.output_text.delta", "content_block_delta",
		"delta", "text", "token", "content", "chunk",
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
	// Text that is a number or a word of JSON is still text.
	event, _ := fastjson.Parse(data)
	if event != nil && event.Type() == fastjson.TypeString {
		data = textOf(event)
	}
	if event != nil && event.Type() != fastjson.TypeObject {
		event = nil
	}
	kind := cmp.Or(string(event.GetStringBytes("type")), name)
	isDone := r.spec.Stream.Done != "" && slices.Contains([]string{name, kind, data}, r.spec.Stream.Done)
	r.done = r.done || isDone || at(event, r.spec.Stream.Done).GetBool()
	if r.failure == nil {
		r.failure = r.failureIn(event, name, kind, data)
	}
	if result := at(event, r.spec.Result); result != nil {
		r.final = textOf(result)
	}

	var piece string
	switch {
	case event == nil && (isDone || data == "[DONE]"):
	case r.spec.Stream.Text != "":
		piece = string(at(event, r.spec.Stream.Text).GetStringBytes())
	case !slices.Contains(textTypes, kind):
	case event == nil:
		piece = data
	default:
		piece = firstText(event, textPaths)
	}
	if piece != "" {
		r.text.WriteString(piece)
		r.emit(piece)
	}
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
	isSet := func(path string) bool {
		value := at(event, path)
		return value != nil && value.Type() != fastjson.TypeFalse && textOf(value) != ""
	}
	notOK := event.Exists("ok") && !event.GetBool("ok")
	finish := failedFinishes[firstText(event, finishPaths)]
	switch {
	case at(event, r.spec.Degraded).GetBool():
		return ErrDegraded
	case name == "error", slices.Contains(failureTypes, kind), finish != "",
		isSet("error"), notOK, isSet(r.spec.Stream.Failure):
		reason := cmp.Or(string(event.GetStringBytes("reason")), finish)
		return &Failure{Reason: reason, Message: fmt.Sprintf("an event of failure: %.300s", data)}
	}
	return nil
}
