package text

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"unicode"
)

// Printable keeps text from steering a terminal. Of the control characters, only newlines and tabs stay.
func Printable(text string) string { return printable(text, "\n\t") }

// bareControl matches the control characters that JSON need not escape.
var bareControl = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

// PrintableJSON escapes all of a document's control characters, which leaves its values as they were.
func PrintableJSON(document string) string {
	return bareControl.ReplaceAllStringFunc(document, func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	})
}

func printable(text, kept string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && !strings.ContainsRune(kept, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Quoted puts a word from a file in quotes if it could move a terminal's cursor, forge a line or end a comment.
func Quoted[S ~string](word S) string {
	if strings.ContainsFunc(string(word), func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(string(word))
	}
	return string(word)
}

var plainWord = regexp.MustCompile(`^[A-Za-z0-9_@%+=:,./-]+$`)

// Shell joins words into a command in which each stays one literal word.
func Shell(words ...string) string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = word
		if !plainWord.MatchString(word) {
			quoted[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
		}
	}
	return strings.Join(quoted, " ")
}

var (
	markup   = regexp.MustCompile("[\\\\`*_\\[\\]|~$#!@]|://|www\\.")
	entities = strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;", "\n", "<br>")
)

// Markdown keeps text from being read as Markdown, HTML or a link.
func Markdown(text string) string {
	text = strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' {
			return ' '
		}
		return r
	}, text)
	text = markup.ReplaceAllStringFunc(text, func(match string) string {
		return match[:len(match)-1] + `\` + match[len(match)-1:]
	})
	// A table may be pasted into a spreadsheet.
	if strings.IndexAny(text, "=+-") == 0 {
		text = "'" + text
	}
	return entities.Replace(text)
}
