package script

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// Limits on one script.
const (
	MaxSize  = 8 << 20
	maxLine  = 64 << 10
	maxFiles = 100
)

// program is a script that has been checked before testscript sees it.
// testscript is no sandbox, and its own stop and skip would end a script as a pass.
type program struct {
	archive *txtar.Archive
	lines   []string
	// firstLine gives the line of the script on which each archive file begins.
	firstLine map[string]int
	// compares marks the lines that check printed output with a builtin.
	compares map[int]bool
	// marked is the script with a [line:N] condition on each command, by which
	// the run knows which line it is on.
	marked []byte
	crlf   bool
}

// badInput is a fault in the script itself.
type badInput struct {
	line    int
	message string
}

func (b *badInput) Error() string { return b.message }

func invalid(format string, args ...any) error {
	return &badInput{message: fmt.Sprintf(format, args...)}
}

func read(s scenario.Source) ([]byte, error) {
	if s.Data != nil {
		return s.Data, nil
	}
	if info, err := os.Stat(s.File); err == nil && (info.Size() > MaxSize || !info.Mode().IsRegular()) {
		return nil, invalid("a script must be a file of at most %d MiB", MaxSize>>20)
	}
	return os.ReadFile(s.File)
}

func prepare(source scenario.Source, allowExec bool) (*program, error) {
	raw, err := read(source)
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(text.Decoded(bytes.NewReader(raw)))
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return nil, invalid("the file is not text: save it as UTF-8")
	}
	p := &program{firstLine: map[string]int{}, compares: map[int]bool{}, crlf: bytes.Contains(data, []byte("\r\n"))}
	p.archive = txtar.Parse([]byte(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))))
	p.lines = strings.Split(strings.TrimSuffix(string(p.archive.Comment), "\n"), "\n")
	if err := p.checkFiles(); err != nil {
		return nil, err
	}

	check := checker{program: p, allowExec: allowExec, defined: map[string]bool{}}
	var marked strings.Builder
	for i, line := range p.lines {
		line, err = check.line(i+1, line)
		if err != nil {
			return nil, &badInput{i + 1, err.Error()}
		}
		marked.WriteString(line + "\n")
	}
	if err := p.checkFilesUsed(); err != nil && !allowExec {
		return nil, err
	}
	p.marked = txtar.Format(&txtar.Archive{Comment: []byte(marked.String()), Files: p.archive.Files})
	return p, nil
}

func (p *program) checkFiles() error {
	line := bytes.Count(p.archive.Comment, []byte("\n")) + 1
	for i, f := range p.archive.Files {
		name := filepath.Clean(f.Name)
		switch {
		case i == maxFiles:
			return &badInput{line, fmt.Sprintf("a script may hold at most %d files", maxFiles)}
		case !filepath.IsLocal(f.Name) || strings.ContainsAny(f.Name, `$\`):
			return &badInput{
				line,
				fmt.Sprintf("the file %s would be outside the work folder: use a plain relative name", f.Name),
			}
		case p.firstLine[name] != 0:
			return &badInput{line, fmt.Sprintf("the file %s is in the archive twice", f.Name)}
		}
		p.firstLine[name] = line + 1
		// A file's body runs to the next marker, so a command put there would silently never run.
		for text := range strings.Lines(string(f.Data)) {
			line++
			if strayCommand.MatchString(text) {
				return &badInput{
					line,
					fmt.Sprintf("this command is inside the file %s, and would never run: move it above the first file",
						f.Name),
				}
			}
		}
		line++
	}
	return nil
}

func (p *program) checkFilesUsed() error {
	for _, f := range p.archive.Files {
		name := filepath.Clean(f.Name)
		uses := func(line string) bool {
			return strings.Contains(comment.ReplaceAllString(line, ""), filepath.Base(name))
		}
		if !slices.Contains(charterNames, name) && !slices.ContainsFunc(p.lines, uses) {
			return &badInput{
				p.firstLine[name] - 1, fmt.Sprintf("no command uses the file %s, so it checks nothing", f.Name),
			}
		}
	}
	return nil
}

var charterNames = []string{"charter.cue", "charter.yaml", "charter.yml", "charter.json"}

var strayCommand = regexp.MustCompile(`^(expect (task|attempt|total|allocation|guard|outcome|violation) |require [a-z-]+|cmp stdout )`)

var missedDeadline = regexp.MustCompile(`^[^#]*\bexpect\s+violation\s+deadline\b`)

func (p *program) expectsMissedDeadline() bool {
	return slices.ContainsFunc(p.lines, missedDeadline.MatchString)
}

// file returns an archive file, padded so that its line numbers are the script's.
func (p *program) file(name string) ([]byte, bool) {
	name = filepath.Clean(name)
	for _, f := range p.archive.Files {
		if filepath.Clean(f.Name) == name {
			return append(bytes.Repeat([]byte("\n"), p.firstLine[name]-1), f.Data...), true
		}
	}
	return nil, false
}

var (
	// plainBuiltins read the archive or the last output, and change nothing outside the script.
	plainBuiltins = []string{"cmp", "cmpenv", "env", "stdout"}
	execBuiltins  = []string{
		"cd", "chmod", "cp", "exec", "exists", "grep", "kill", "mkdir", "mv", "rm", "stderr", "stdin", "symlink",
		"unquote", "wait",
	}

	quoted     = regexp.MustCompile(`'[^']*'`)
	comment    = regexp.MustCompile(`(^|[ \t])#.*`)
	conditions = regexp.MustCompile(`^[ \t]*(\[[^\] \t]*\][ \t]+)*`)
)

type checker struct {
	*program
	allowExec bool
	defined   map[string]bool
	// printed is set while the last command's output is there to be compared.
	printed bool
}

// line checks one line, and returns it marked.
func (c *checker) line(number int, line string) (string, error) {
	if len(line) > maxLine {
		return "", fmt.Errorf("the line is longer than %d KiB", maxLine>>10)
	}
	// With quoted text masked, what is left is all that testscript interprets.
	bare := comment.ReplaceAllString(quoted.ReplaceAllString(line, "\x00"), "")
	switch {
	case strings.Contains(bare, "'"):
		return "", fmt.Errorf("a quote is not closed")
	case strings.Contains(bare, "#"):
		return "", fmt.Errorf("a # inside a word would start a comment: put the word in single quotes")
	case strings.TrimSpace(bare) == "":
		return line, nil
	}
	if err := c.checkVariables(bare); err != nil {
		return "", err
	}

	prefix := conditions.FindString(line)
	for _, word := range strings.Fields(prefix) {
		if name := strings.TrimPrefix(strings.Trim(word, "[]"), "!"); findCondition(name) == nil {
			return "", unknown("condition", name, conditionNames())
		}
	}
	words := strings.Fields(bare[min(len(prefix), len(bare)):])
	negated := len(words) > 1 && words[0] == "!"
	if negated {
		words = words[1:]
	}
	if len(words) == 0 {
		return "", fmt.Errorf("a command must follow the condition")
	}
	if err := c.checkCommand(number, words, negated); err != nil {
		return "", err
	}
	return prefix + "[line:" + strconv.Itoa(number) + "] " + line[len(prefix):], nil
}

// checkVariables refuses what testscript would silently expand to nothing.
func (c *checker) checkVariables(bare string) (err error) {
	os.Expand(bare, func(name string) string {
		name = strings.TrimSuffix(name, "@R")
		known := slices.ContainsFunc(Variables, func(v Variable) bool { return v.Name == name })
		if !known && !c.defined[name] && (name != "WORK" || !c.allowExec) {
			err = fmt.Errorf("$%s is not set: put a literal $ in single quotes", name)
		}
		return ""
	})
	return err
}

func (c *checker) checkCommand(number int, words []string, negated bool) error {
	name := words[0]
	args := words[1:]
	switch {
	case name == "stop":
		return fmt.Errorf("testscript's stop would end the script as a pass: to stop the subject, write guard stop")
	case name == "skip":
		return fmt.Errorf("skip would end the script without failing: use require, which makes it unverified")
	case slices.Contains(execBuiltins, name):
		if !c.allowExec {
			return fmt.Errorf("%s is not allowed unless runner.Params.AllowExec is set", name)
		}
		c.printed = c.printed || name == "exec"
	case name == "env":
		for _, arg := range args {
			if variable, _, ok := strings.Cut(arg, "="); ok {
				c.defined[variable] = true
			}
		}
	case slices.Contains(plainBuiltins, name):
		return c.checkComparison(number, name, args)
	case findCommand(name) == nil:
		return unknown("command", strings.ReplaceAll(name, "\x00", "'…'"), append(commandNames(), plainBuiltins...))
	case negated:
		return fmt.Errorf("! does not apply to %s: write a comparison with !=, or expect violation", name)
	default:
		c.printed = name == "timeline"
	}
	return nil
}

func (c *checker) checkComparison(number int, name string, args []string) error {
	if name != "stdout" && !c.allowExec {
		if len(args) != 2 || args[0] != "stdout" {
			return fmt.Errorf("usage: %s stdout FILE", name)
		}
		if c.firstLine[filepath.Clean(args[1])] == 0 {
			return unknown("archive file", args[1], slices.Sorted(maps.Keys(c.firstLine)))
		}
	}
	if name == "stdout" || len(args) > 0 && args[0] == "stdout" {
		if !c.printed {
			return fmt.Errorf("%s has no output to check: put timeline just before it", name)
		}
		c.compares[number] = true
	}
	return nil
}

// update writes goldens that testscript has changed back into the user's file.
func (p *program) update(path string, updated []txtar.File) (changed bool, err error) {
	if slices.EqualFunc(p.archive.Files, updated, func(a, b txtar.File) bool { return bytes.Equal(a.Data, b.Data) }) {
		return false, nil
	}
	data := txtar.Format(&txtar.Archive{Comment: p.archive.Comment, Files: updated})
	if p.crlf {
		data = bytes.ReplaceAll(data, []byte("\n"), []byte("\r\n"))
	}
	return true, os.WriteFile(path, data, 0o666)
}
