package wire

import (
	"net/url"
	"strconv"
	"strings"
)

// Markers tie a request or an answer to its task through any wrapper. They use
// only characters that JSON, HTML and URLs leave alone or restore.
const (
	promptOpen  = "[cutoff-task:"
	replyOpen   = "[cutoff-reply:"
	markerClose = "]"
	// BytesPerToken is the assumed size of a token of prose.
	BytesPerToken = 4

	// Each word is a token to a real tokeniser too.
	filler = " the cat sat and the dog ran out but the fox did not see how far the old red hen had got"
)

// Prompt returns a task's prompt. A padded one is as long as its tokens would
// be, for subjects that measure it themselves.
func Prompt(task string, input int64, padded bool) string {
	var padding int
	if padded {
		padding = int(input) * BytesPerToken
	}
	marker := promptOpen + url.QueryEscape(task) + ":" + strconv.FormatInt(input, 10) + ":" + strconv.Itoa(padding) + markerClose
	if !padded {
		return marker
	}
	return marker + strings.Repeat(filler, padding/len(filler)+1)[:padding]
}

// FindPrompt looks for a prompt's marker in text. size is the length of the
// whole prompt, by which the caller can tell how much text was added to it.
func FindPrompt(text string) (task string, input int64, size int, ok bool) {
	fields, _, ok := cutMarker(text, promptOpen)
	id, numbers, _ := strings.Cut(fields, ":")
	tokens, padding, _ := strings.Cut(numbers, ":")
	if !ok || padding == "" {
		return "", 0, 0, false
	}
	task, idErr := url.QueryUnescape(id)
	input, inputErr := strconv.ParseInt(tokens, 10, 32)
	padded, padErr := strconv.ParseUint(padding, 10, 31)
	if idErr != nil || inputErr != nil || padErr != nil || input < 0 {
		return "", 0, 0, false
	}
	return task, input, len(promptOpen) + len(fields) + len(markerClose) + int(padded), true
}

// Marker returns the text that identifies the reply to this send.
func (r Ref) Marker() string {
	return replyOpen + url.QueryEscape(r.Task) + ":" + strconv.Itoa(r.Number) + markerClose
}

// FindReplies lists the replies whose markers are in text.
func FindReplies(text string) (refs []Ref) {
	for {
		fields, rest, ok := cutMarker(text, replyOpen)
		if !ok {
			return refs
		}
		id, digits, _ := strings.Cut(fields, ":")
		task, idErr := url.QueryUnescape(id)
		if number, err := strconv.Atoi(digits); idErr == nil && err == nil {
			refs = append(refs, Ref{task, number})
		}
		text = rest
	}
}

// WithoutReplies cuts each reply's marker out of text, with the space before it.
func WithoutReplies(text string) string {
	for {
		before, _, _ := strings.Cut(text, replyOpen)
		_, rest, ok := cutMarker(text, replyOpen)
		if !ok {
			return text
		}
		text = strings.TrimSuffix(before, " ") + rest
	}
}

func cutMarker(text, open string) (fields, rest string, ok bool) {
	if _, text, ok = strings.Cut(text, open); !ok {
		return "", "", false
	}
	return strings.Cut(text, markerClose)
}

// HasPrompt reports whether text repeats a task's prompt.
func HasPrompt(text string) bool { return strings.Contains(text, promptOpen) }

// WithoutPrompts cuts each prompt out of text.
func WithoutPrompts(text string) string {
	for HasPrompt(text) {
		before, _, _ := strings.Cut(text, promptOpen)
		_, rest, _ := cutMarker(text, promptOpen)
		for strings.HasPrefix(rest, filler) {
			rest = rest[len(filler):]
		}
		n := 0
		for n < min(len(rest), len(filler)) && rest[n] == filler[n] {
			n++
		}
		text = before + " " + rest[n:]
	}
	return text
}
