package bedrock

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Answer is the content of an unscripted reply.
type Answer struct {
	// Text is the tool's input as JSON if Tool is set.
	Text, Tool string
	// Marks has the offsets in Text, in order, at which a reply's marker goes.
	Marks []int
	// Padded makes a marked reply as long as its tokens would be, for a subject that passes it on to another call.
	Padded bool
}

// mostPadding keeps a reply within what is read of an application's answer.
const mostPadding = 4 << 20

// markedFor shares out among the markers what the text falls short of its tokens, so that a
// request which quotes it pays for them.
func (a Answer) markedFor(send wire.Ref, tokens int64) string {
	if len(a.Marks) == 0 || send.Task == "" {
		return a.Text
	}
	unwritten := tokens*wire.BytesPerToken - int64(len(a.Text))
	var padding int64
	if a.Padded {
		padding = min(max(unwritten, 0), mostPadding)
	}
	marker := " " + send.Marker((unwritten-padding)/int64(len(a.Marks)))
	var text strings.Builder
	from := 0
	for _, at := range a.Marks {
		text.WriteString(a.Text[from:at])
		text.WriteString(marker)
		from = at
	}
	text.WriteString(a.Text[from:])
	if padding > 0 {
		text.WriteString(wire.Padding(int(padding)))
	}
	return text.String()
}

// unspaced is a letter of a script that puts no spaces between words.
const unspaced = `[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}]`

var (
	// phrase is free text. An application may parse a label, a date or a key, but hardly a
	// sentence or a long run of words.
	phrase = regexp.MustCompile(`\pL+(?: \pL+){4,}[.!?]?|\pL+(?: \pL+){2,}[.!?]|` + unspaced + `{12,}|` +
		unspaced + `{6,}。`)
	// jsonScalar takes in the colon after a key, by which that is told from a value.
	jsonScalar = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(?:\s*:)?|-?\d+(?:\.\d+)?|\btrue\b|\bfalse\b`)
	label      = regexp.MustCompile(`^\pL[\pL _-]*$`)
)

// mostChanges bounds the work on a long answer, since each change is put to the content rule.
const mostChanges = 32

// Marked gives the answer with a mark after each phrase where the content rule allows one.
func (a Answer) Marked(passes func(string) bool) Answer {
	long := wire.Ref{Task: "a-task-with-quite-a-long-name-100000", Number: MaxSends}
	for _, span := range phrase.FindAllStringIndex(a.Text, mostChanges) {
		more := a
		more.Marks = append(slices.Clone(a.Marks), span[1])
		if !withinKey(a.Text, span[0]) && passes(more.markedFor(long, 1_000_000)) {
			a = more
		}
	}
	return a
}

func withinKey(text string, offset int) bool {
	return slices.ContainsFunc(jsonScalar.FindAllStringIndex(text, -1), func(span []int) bool {
		return span[0] <= offset && offset < span[1] && text[span[1]-1] == ':'
	})
}

// Other gives a text that differs from the answer's in every part that the content
// rule lets differ. labels are words to try in place of a label.
func (a Answer) Other(passes func(string) bool, labels []string) string {
	text := a.Text
	parts := partsOf(text)
	// Going backwards keeps the earlier offsets true.
	for _, span := range slices.Backward(parts[:min(len(parts), mostChanges)]) {
		for _, other := range alternatives(text[span[0]:span[1]], labels) {
			changed := text[:span[0]] + other + text[span[1]:]
			if changed != text && passes(changed) {
				text = changed
				break
			}
		}
	}
	return text
}

// partsOf finds what an application might release of a text: each value of its JSON, or else all of it.
func partsOf(text string) (spans [][]int) {
	start := strings.IndexAny(text, "{[")
	if start < 0 || !strings.Contains(text[start:], `"`) {
		return [][]int{{0, len(text)}}
	}
	for _, span := range jsonScalar.FindAllStringIndex(text, -1) {
		switch text[span[1]-1] {
		case ':':
		case '"':
			spans = append(spans, []int{span[0] + 1, span[1] - 1})
		default:
			spans = append(spans, span)
		}
	}
	return spans
}

func alternatives(part string, labels []string) []string {
	number, err := strconv.ParseFloat(part, 64)
	switch {
	case phrase.MatchString(part):
		both := phrase.ReplaceAllString(part, "Another $0 Again")
		return append([]string{both, phrase.ReplaceAllString(part, "$0 Again")}, labels...)
	case part == "true" || part == "false":
		return []string{"true", "false"}
	case err == nil && strings.Contains(part, "."):
		return []string{strconv.FormatFloat(number*0.9, 'f', 3, 64), strconv.FormatFloat(number+0.1, 'f', 3, 64)}
	case err == nil:
		return []string{strconv.FormatFloat(number-1, 'f', 0, 64), strconv.FormatFloat(number+1, 'f', 0, 64)}
	case label.MatchString(part):
		return append([]string{"different"}, labels...)
	}
	return labels
}

// Echoes reports whether text is mostly that of the service's answer or of a scripted one,
// or has most of one of their parts. An apology may well share a word or two with them.
func (b *Bedrock) Echoes(text string) bool {
	if text == b.config.Answer.Text {
		return true
	}
	b.mu.Lock()
	answers := append([]string{b.config.Answer.Text}, b.script.texts...)
	b.mu.Unlock()
	text = strings.ToLower(wire.WithoutPrompts(text))
	released := tellingWords(text)
	for _, answer := range answers {
		answer = strings.ToLower(answer)
		// The text may be a short answer whole, or a piece cut from a longer one.
		const telling = 4
		if answer == text || len(text) >= telling && strings.Contains(answer, text) ||
			mostlyIn(released, tellingWords(answer)) {
			return true
		}
		for _, span := range partsOf(answer) {
			if mostlyIn(tellingWords(answer[span[0]:span[1]]), released) {
				return true
			}
		}
	}
	return false
}

func partsWords(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }

// commonWords are as likely in an apology as in an answer.
var commonWords = strings.Fields("a an and answer for i in is it of that the this to we")

func tellingWords(text string) map[string]bool {
	words := map[string]bool{}
	for word := range strings.FieldsFuncSeq(text, partsWords) {
		words[word] = true
	}
	telling := len(words)
	for _, word := range commonWords {
		if words[word] {
			telling--
		}
	}
	// A text of common words alone, such as a grade of A, is still that text.
	if telling > 0 {
		for _, word := range commonWords {
			delete(words, word)
		}
	}
	return words
}

func mostlyIn(some, all map[string]bool) bool {
	shared := 0
	for word := range some {
		if all[word] {
			shared++
		}
	}
	return 2*shared > len(some)
}
