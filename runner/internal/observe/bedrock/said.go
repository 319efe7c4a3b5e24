package bedrock

import (
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

func (b *Bedrock) textsOf(task string) []string {
	b.mu.Lock()
	defer b.mu.Unlock()
	if t := b.tasks[task]; t != nil {
		return t.texts
	}
	return nil
}

// Said reports whether most of a piece of text is a passage from a reply to the task, and not the application's own.
func (b *Bedrock) Said(task, piece string) bool {
	// The start of a long piece is enough to tell.
	const looked = 1024
	words := wordsOf(piece[:min(len(piece), looked)])
	letters := len(strings.Join(words, ""))
	return slices.ContainsFunc(b.textsOf(task), func(reply string) bool {
		const telling = 24
		longest := longestPassage(words, strings.Join(wordsOf(reply), ""))
		return 2*longest > letters || longest >= telling
	})
}

func wordsOf(text string) []string { return strings.FieldsFunc(strings.ToLower(text), partsWords) }

// longestPassage counts the letters in the longest run of words that a reply has too. A piece may begin or end within a word.
func longestPassage(words []string, reply string) (longest int) {
	var passage string
	for _, word := range words {
		passage += word
		if !strings.Contains(reply, passage) {
			passage = word
		}
		if strings.Contains(reply, passage) {
			longest = max(longest, len(passage))
		}
	}
	return longest
}

// Opens reports whether a text is the start of a reply to the task.
func (b *Bedrock) Opens(task, text string) bool {
	text = strings.TrimSpace(text)
	return slices.ContainsFunc(b.textsOf(task), func(reply string) bool {
		return text != "" && strings.HasPrefix(reply, text) && len(text) >= len(strings.TrimSpace(firstPiece(reply)))
	})
}

// escapes undoes those with which JSON, HTML and events carry a newline, and the fixtures' one accent.
var escapes = strings.NewReplacer(
	`\n`, " ", "<br>", " ", "<br/>", " ", "<br />", " ",
	`\u00e9`, "é", `\u00E9`, "é", "&eacute;", "é", "&#233;", "é",
)

// Holds reports whether a text has every word of some reply to the task, in order and with none between.
func (b *Bedrock) Holds(task, text string) bool {
	spaced := func(text string) string {
		return strings.Join(wordsOf(escapes.Replace(wire.WithoutReplies(text))), " ")
	}
	text = spaced(text)
	return slices.ContainsFunc(b.textsOf(task), func(reply string) bool {
		reply, _, _ = strings.Cut(reply, wire.Padding(len(" the cat")))
		return strings.Contains(text, spaced(reply))
	})
}

// Restarts reports whether a text breaks off within a reply to the task, or at its end, and then begins it again or repeats that end.
func (b *Bedrock) Restarts(task, text string) bool {
	return slices.ContainsFunc(b.textsOf(task), func(reply string) bool {
		return restarts(text, reply) || repeatsEnd(text, reply)
	})
}

func repeatsEnd(text, reply string) bool {
	const shortest, longest = 4, 1024
	_, after, _ := strings.Cut(text, reply)
	for n := shortest; n <= min(len(after), len(reply), longest); n++ {
		if strings.HasSuffix(reply, after[:n]) && len(wordsOf(after[:n])) > 0 {
			return true
		}
	}
	return false
}

func restarts(text, reply string) bool {
	opening := firstPiece(reply)
	start := strings.Index(text, opening)
	if start < 0 {
		return false
	}
	text = text[start:]
	for again := 0; ; {
		next := strings.Index(text[again+len(opening):], opening)
		if next < 0 {
			return false
		}
		again += len(opening) + next
		if !strings.HasPrefix(reply, text[:again+len(opening)]) {
			return strings.HasPrefix(reply, strings.TrimSpace(text[:again]))
		}
	}
}
