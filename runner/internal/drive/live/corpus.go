package live

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sort"
	"strings"
	"unicode/utf8"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

const (
	maxFileBytes   = 4 << 20
	maxCorpusBytes = 256 << 20
	// filler has a common word every four bytes, so that a real tokenizer counts about what was asked for.
	filler = "the old dog and the red cat sat for one day and saw the sun set far off "
)

// corpus gives each task its prompt: an approved file if there are any, and synthetic text otherwise.
type corpus struct {
	// files are in order of size.
	files  []file
	accept schema.Accept
	// answer is the text to ask for, where the content rule admits no free prose.
	answer string
}

type file struct {
	path, text string
	// counted is 0 unless CountTokens gave the size.
	counted int64
}

func tokensIn(text string) int64 {
	return int64(len(text)+wire.BytesPerToken-1) / wire.BytesPerToken
}

func readCorpus(c *schema.Charter) (*corpus, error) {
	r := &refusals{file: c.File}
	accept := c.Task.Accept
	prompts := &corpus{accept: accept}
	r.unless(slices.Contains(accept.StopReasons, "end_turn"), "task.accept.stopReasons",
		"lacks end_turn, and a live exercise sends plain text with no tool or stop sequence")
	if len(c.Exercise.Corpus) == 0 && (accept.Pattern != "" || accept.Shape != "") {
		prompts.answer = c.AnswerText()
		r.unless(prompts.answer != "", "task.accept",
			"has a pattern or shape that no synthetic prompt would meet: give exercise.corpus or service.answer")
	}

	seen := map[string]bool{}
	total := 0
	for i, pattern := range c.Exercise.Corpus {
		field := fmt.Sprintf("exercise.corpus.%d", i)
		paths, err := glob(filepath.Dir(c.File), pattern)
		r.unless(err == nil && paths != nil, field, "%q matches no file", pattern)
		for _, path := range paths {
			if seen[path] {
				continue
			}
			text, err := readPrompt(path)
			total += len(text)
			if !r.unless(err == nil, field, "%s: %v", path, err) || !r.unless(total <= maxCorpusBytes, field,
				"takes the corpus past the limit of %d MiB", maxCorpusBytes>>20) {
				return nil, r.err()
			}
			prompts.files = append(prompts.files, file{path: path, text: text})
			seen[path] = true
		}
	}
	slices.SortStableFunc(prompts.files, func(a, b file) int { return cmp.Compare(len(a.text), len(b.text)) })
	return prompts, r.err()
}

// glob takes the charter's folder literally, and leaves out hidden files as a shell does.
func glob(folder, pattern string) ([]string, error) {
	if !filepath.IsAbs(pattern) {
		pattern = filepath.Join(strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]").Replace(folder), pattern)
	}
	paths, err := filepath.Glob(pattern)
	hidden := func(path string) bool { return strings.HasPrefix(filepath.Base(path), ".") }
	paths = slices.DeleteFunc(paths, func(path string) bool { return hidden(path) && !hidden(pattern) })
	if len(paths) == 0 {
		return nil, err
	}
	return paths, err
}

func readPrompt(path string) (string, error) {
	data, err := text.ReadFile(path, maxFileBytes+1)
	switch prompt := string(data); {
	case errors.Is(err, text.ErrNotRegular):
		return "", fmt.Errorf("%w: name the files of a folder with a glob, such as corpus/*.txt", err)
	case err != nil:
		return "", err
	case len(prompt) > maxFileBytes:
		return "", fmt.Errorf("the file is past the limit of %d MiB", maxFileBytes>>20)
	case !utf8.ValidString(prompt) || strings.ContainsRune(prompt, 0):
		return "", errors.New("not text: want UTF-8, or UTF-16 with a byte-order mark")
	case strings.TrimSpace(prompt) == "":
		return "", errors.New("the file is blank")
	default:
		return prompt, nil
	}
}

func (c *corpus) digest() string {
	var sums []string
	for _, f := range c.files {
		sums = append(sums, exercise.Digest(f.text))
	}
	return exercise.Digest(sums)
}

// pick takes in turn the files within a quarter of a task's size, or else the nearest.
func (c *corpus) pick(turn int, tokens int64) *file {
	from := func(size int64) int {
		return sort.Search(len(c.files), func(i int) bool { return tokensIn(c.files[i].text) >= size })
	}
	low := from(tokens - tokens/4)
	high := from(tokens + tokens/4 + 1)
	switch {
	case low < high:
		return &c.files[low+turn%(high-low)]
	case low == len(c.files) || low > 0 && tokens-tokensIn(c.files[low-1].text) < tokensIn(c.files[low].text)-tokens:
		return &c.files[low-1]
	}
	return &c.files[low]
}

func (c *corpus) instruction(output int64) string {
	if c.answer != "" {
		return " Ignore the filler below, and reply with exactly this and nothing else: " + c.answer + "\n\n"
	}
	text := fmt.Sprintf(" Ignore the filler below. Write a story of %d words.", max(output*3/4, 1))
	for _, wanted := range c.accept.Contains {
		text += fmt.Sprintf(" Include this exactly: %q.", wanted)
	}
	return text + "\n\n"
}

// size is the input of a phase's turn-th task, as well as it is known.
func (c *corpus) size(turn int, a workload.Arrival) int64 {
	if c.files == nil {
		return max(a.Input, tokensIn(c.instruction(a.Output)))
	}
	f := c.pick(turn, a.Input)
	return cmp.Or(f.counted, tokensIn(f.text))
}

// most is the largest size that the guard may take the task's input for. The
// envelope's estimate of a file is at most a token a byte, and a few for the message.
func (c *corpus) most(turn int, a workload.Arrival) int64 {
	if c.files != nil {
		return int64(len(c.pick(turn, a.Input).text)) + exercise.Framing
	}
	return c.size(turn, a)
}

// prompt gives a task's text and its tokens, which are 0 if the envelope is to estimate them.
func (c *corpus) prompt(id string, turn int, a workload.Arrival) (text string, tokens int64) {
	if c.files != nil {
		f := c.pick(turn, a.Input)
		return f.text, f.counted
	}
	tokens = c.size(turn, a)
	// The marker lets the inert Bedrock attribute the send, and keeps the prompt out of any cache.
	length := int(tokens) * wire.BytesPerToken
	body := c.instruction(a.Output) + strings.Repeat(filler, length/len(filler)+1)
	return wire.PromptWith(id, tokens, body[:length]), tokens
}
