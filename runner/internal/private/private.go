// Package private puts references in place of accounts and secrets, in all that is stored or shown.
package private

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Reference stands for a private value. It is long enough to show a change, and
// too short to single out one account among all that there could be.
func Reference(value string) string {
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("ref-%x", sum[:4])
}

// An ARN in a URL has %3A for each colon.
var arnAccount = regexp.MustCompile(`(:|%3[Aa])([0-9]{12})(:|%3[Aa])`)

// Accounts puts a reference in place of the account in each ARN.
func Accounts(text string) string {
	if !strings.Contains(text, "arn:") && !strings.Contains(text, "arn%3") {
		return text
	}
	return arnAccount.ReplaceAllStringFunc(text, func(match string) string {
		parts := arnAccount.FindStringSubmatch(match)
		return parts[1] + Reference(parts[2]) + parts[3]
	})
}

var scriptName = regexp.MustCompile(`^[\w./\\-]+\.[A-Za-z]{1,4}$`)

// Split parts a command into the program and its script, and the other words, which may be keys.
func Split(command []string) (shown, hidden []string) {
	words := strings.Fields(strings.Join(command, " "))
	n := 0
	for n < len(words) && (n == 0 && !strings.Contains(words[n], "=") || scriptName.MatchString(words[n])) {
		n++
	}
	return words[:n:n], words[n:]
}

// Command spells a command with one reference for all that [Split] hides.
func Command(command []string) string {
	shown, hidden := Split(command)
	if len(hidden) > 0 {
		shown = append(shown, Reference(JSON(command)))
	}
	return strings.Join(shown, " ")
}

// JSON spells a value for hashing or showing. It must be one that JSON can hold.
func JSON(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
	return strings.TrimSpace(text.String())
}

// shortest is the least that is looked for in a text. "1" or "true" would match all over it.
const shortest = 8

// Secrets are values to keep out of a text. Accounts are kept out even if there are none.
type Secrets []string

// Mask puts a reference in place of each secret, and of the account in each ARN.
func (s Secrets) Mask(text string) string {
	found := slices.DeleteFunc(slices.Clone(s), func(value string) bool {
		return len(value) < shortest || !strings.Contains(text, value)
	})
	// One secret may be part of another.
	slices.SortStableFunc(found, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, value := range found {
		text = strings.ReplaceAll(text, value, Reference(value))
	}
	return Accounts(text)
}

// jsonString matches a string, and the colon after a key.
var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*":?`)

// MaskJSON masks the strings of a document. Its numbers and field names stay, whatever a secret looks like.
func (s Secrets) MaskJSON(document string) string {
	return jsonString.ReplaceAllStringFunc(document, func(token string) string {
		var value string
		if json.Unmarshal([]byte(token), &value) != nil {
			return Accounts(token)
		}
		return JSON(s.Mask(value))
	})
}
