package wire

import (
	"bytes"
	"net/url"
	"strconv"
	"strings"
)

// Markers tie a request or an answer to its task through any wrapper. They use
// only characters that JSON, HTML and URLs leave alone or restore.
const (
	anyOpen     = "[cutoff-"
	promptOpen  = anyOpen + "task:"
	openingOpen = anyOpen + "shared:"
	replyOpen   = anyOpen + "reply:"
	markerClose = "]"
	// BytesPerToken is the assumed size of a token of prose.
	BytesPerToken = 4

	// Each word is a token to a real tokeniser too.
	filler = " the cat sat and the dog ran out but the fox did not see how far the old red hen had got"
)

// Prompt returns a task's prompt. A padded one is as long as its tokens would
// be, for subjects that measure it themselves.
func Prompt(task string, input int64, padded bool) string {
	return sized(promptOpen, task, input, padded)
}

// PromptWith returns a prompt that has the given text in place of padding.
func PromptWith(task string, input int64, text string) string {
	return sizedMarker(promptOpen, task, input, len(text)) + text
}

// Opening returns the text that starts every prompt of a slice, and so can be read from a prompt cache.
func Opening(slice string, tokens int64, padded bool) string {
	if tokens == 0 {
		return ""
	}
	return sized(openingOpen, slice, tokens, padded)
}

func sized(open, name string, tokens int64, padded bool) string {
	if !padded {
		return sizedMarker(open, name, tokens, 0)
	}
	whole := int(tokens) * BytesPerToken
	length := max(whole-len(sizedMarker(open, name, tokens, whole)), 0)
	return sizedMarker(open, name, tokens, length) + Padding(length)
}

func sizedMarker(open, name string, tokens int64, padding int) string {
	return open + url.QueryEscape(name) + ":" + strconv.FormatInt(tokens, 10) + ":" +
		strconv.Itoa(padding) + markerClose
}

// Padding returns prose of the given length.
func Padding(length int) string {
	if length <= len(usualPadding) {
		return usualPadding[:length]
	}
	return strings.Repeat(filler, length/len(filler)+1)[:length]
}

var usualPadding = strings.Repeat(filler, 1000)

// Marker returns the text that identifies the reply to this send. unwritten is the bytes that the
// reply's text falls short of its tokens.
func (r Ref) Marker(unwritten int64) string {
	marker := replyOpen + url.QueryEscape(r.Task) + ":" + strconv.Itoa(r.Number)
	if unwritten == 0 {
		return marker + markerClose
	}
	return marker + ":" + strconv.FormatInt(unwritten, 10) + markerClose
}

// MarkerKind is the text with which a marker starts.
type MarkerKind string

// The kinds of marker.
const (
	PromptMarker  MarkerKind = promptOpen
	OpeningMarker MarkerKind = openingOpen
	ReplyMarker   MarkerKind = replyOpen
)

// Marker is one that was found in a text.
type Marker struct {
	Kind MarkerKind
	// Name is that of a task or, for an opening, of a slice.
	Name string
	// Send is the number of the attempt that a reply answers.
	Send int
	// Tokens is the whole size of a prompt or an opening.
	Tokens int64
	// Unwritten is the bytes that the marker stands for, beyond the text around it.
	Unwritten int64
}

// CutMarker cuts text around its first marker. If there is none, before is all of it.
func CutMarker(text []byte) (before []byte, marker Marker, after []byte, found bool) {
	// Markers are short, so only a window of a long text is ever copied.
	const longest = 4096
	for start := 0; ; start += len(anyOpen) {
		i := bytes.Index(text[start:], []byte(anyOpen))
		if i < 0 {
			return text, Marker{}, nil, false
		}
		start += i
		length := bytes.IndexByte(text[start:min(len(text), start+longest)], ']')
		marker, found = parseMarker(string(text[start : start+max(length, 0)]))
		if found {
			return text[:start], marker, text[start+length+1:], true
		}
	}
}

// parseMarker takes a marker without its closing bracket.
func parseMarker(text string) (Marker, bool) {
	kind := text[:strings.IndexByte(text, ':')+1]
	escaped, numbers, _ := strings.Cut(text[len(kind):], ":")
	firstDigits, secondDigits, hasSecond := strings.Cut(numbers, ":")
	name, nameErr := url.QueryUnescape(escaped)
	first, firstErr := strconv.ParseUint(firstDigits, 10, 31)
	second, secondErr := strconv.ParseInt(secondDigits, 10, 32)
	if nameErr != nil || firstErr != nil || hasSecond && secondErr != nil {
		return Marker{}, false
	}
	marker := Marker{Kind: MarkerKind(kind), Name: name}
	switch marker.Kind {
	case ReplyMarker:
		// The space before it is no part of the reply either.
		marker.Unwritten = second - 1
		marker.Send = int(first)
		return marker, true
	case PromptMarker, OpeningMarker:
		marker.Tokens = int64(first)
		marker.Unwritten = marker.Tokens*BytesPerToken - second
		return marker, hasSecond && second >= 0
	}
	return Marker{}, false
}

// rewrite calls change for each marker, with the text before it and its own. It keeps
// what that gives in their place, and drops the padding that follows if it is told to.
func rewrite(text string, change func(before string, m Marker, whole string) (kept string, unpadded bool)) string {
	var changed strings.Builder
	for rest := []byte(text); ; {
		before, marker, after, found := CutMarker(rest)
		if !found {
			return changed.String() + string(rest)
		}
		kept, unpadded := change(string(before), marker, string(rest[len(before):len(rest)-len(after)]))
		changed.WriteString(kept)
		rest = after
		// A word or two that only begin like padding are the application's own.
		if padding := PaddingLength(after); unpadded && (padding >= len(" the cat") || padding == len(after)) {
			rest = after[padding:]
		}
	}
}

// FindReplies lists the replies whose markers are in text.
func FindReplies(text string) (refs []Ref) {
	for rest, found := []byte(text), true; found; {
		var marker Marker
		_, marker, rest, found = CutMarker(rest)
		if marker.Kind == ReplyMarker {
			refs = append(refs, Ref{marker.Name, marker.Send})
		}
	}
	return refs
}

// HasTornMarker reports whether a marker in text has lost a part.
func HasTornMarker(text string) bool {
	const opening = "[cutoff"
	without := rewrite(text, func(before string, _ Marker, _ string) (string, bool) { return before, false })
	return strings.Contains(without, opening)
}

// WithoutReplies cuts each reply's marker out of text, with the space before it.
func WithoutReplies(text string) string {
	return rewrite(text, func(before string, m Marker, whole string) (string, bool) {
		if m.Kind != ReplyMarker {
			return before + whole, false
		}
		return strings.TrimSuffix(before, " "), false
	})
}

// WithoutSize cuts out of a text what only gives its replies their size.
func WithoutSize(text string) string {
	return rewrite(text, func(before string, m Marker, whole string) (string, bool) {
		if m.Kind == ReplyMarker {
			whole = Ref{m.Name, m.Send}.Marker(0)
		}
		return before + whole, true
	})
}

// HasPrompt reports whether text repeats a task's prompt.
func HasPrompt(text string) bool { return strings.Contains(text, promptOpen) }

// WithoutPrompts cuts each prompt out of text, with its opening.
func WithoutPrompts(text string) string {
	return rewrite(text, func(before string, m Marker, whole string) (string, bool) {
		if m.Kind == ReplyMarker {
			return before + whole, false
		}
		return before + " ", true
	})
}

// PaddingLength is that of any padding at the start of a text.
func PaddingLength(text []byte) (n int) {
	for len(text)-n >= len(filler) && string(text[n:n+len(filler)]) == filler {
		n += len(filler)
	}
	for n < len(text) && text[n] == filler[n%len(filler)] {
		n++
	}
	return n
}
