package evidence

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/schema"
)

// reference stands for a private value. It is long enough to show a change, and
// too short to single out one account among all that there could be.
func reference(value string) string {
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("ref-%x", sum[:4])
}

var arnAccount = regexp.MustCompile(`:[0-9]{12}:`)

// maskAccounts puts a reference in place of the account in each ARN.
func maskAccounts(text string) string {
	if !strings.Contains(text, "arn:") {
		return text
	}
	return arnAccount.ReplaceAllStringFunc(text, func(match string) string { return ":" + reference(match[1:13]) + ":" })
}

// maskFlaw drops an account of released text that may quote it.
func maskFlaw(flaw string) string {
	if strings.ContainsAny(flaw, `":0123456789`) {
		return "cutoff test shows how"
	}
	return flaw
}

var scriptName = regexp.MustCompile(`^[\w./\\-]+\.[A-Za-z]{1,4}$`)

// Mask keeps a charter's private values out of what is stored.
type Mask struct {
	// Charter is a copy with references in their place.
	Charter *schema.Charter
	// hidden has each of them, the longest first.
	hidden []string
}

// NewMask hides accounts, callers, the answer, and all that is handed to the subject.
func NewMask(original *schema.Charter) (*Mask, error) {
	m := &Mask{Charter: new(schema.Charter)}
	data, err := json.Marshal(original)
	if err == nil {
		err = json.Unmarshal([]byte(maskAccounts(string(data))), m.Charter)
	}
	if err != nil {
		return nil, err
	}

	c := m.Charter
	c.Route.Account, c.Route.Caller = m.hide(original.Route.Account), m.hide(original.Route.Caller)
	if c.Service.Answer != nil {
		c.Service.Answer = &schema.Answer{Text: m.hide(c.Service.Answer.Tool + original.AnswerText())}
	}
	if e := c.Exercise; e != nil {
		for _, endpoint := range []*string{&e.Endpoint, &e.STSEndpoint, &e.QuotasEndpoint, &e.MetricsEndpoint} {
			*endpoint = m.hide(*endpoint)
		}
		for _, pair := range [][2]*schema.Grant{{e.Read, original.Exercise.Read}, {e.Invoke, original.Exercise.Invoke}} {
			if pair[0] != nil {
				pair[0].Account, pair[0].Caller = m.hide(pair[1].Account), m.hide(pair[1].Caller)
			}
		}
	}
	if s := c.Subject; s != nil {
		m.hideAll(s.Env)
		if s.Command != nil {
			s.Command = []string{m.command(original.Subject.Command)}
		}
		if web := s.HTTP; web != nil {
			m.hideAll(web.Headers)
			for _, path := range []*string{&web.Ready, &web.Path, &web.Stop, &web.Resume} {
				if before, query, ok := strings.Cut(*path, "?"); ok {
					*path = before + "?" + m.hide(query)
				}
			}
			if web.Body != nil {
				web.Body = m.hide(jsonText(web.Body))
			}
		}
	}
	return m, nil
}

func (m *Mask) hide(value string) string {
	if value == "" {
		return ""
	}
	// A shorter one, such as "1" or "true", would match all over a message.
	if len(value) >= 8 {
		m.hidden = append(m.hidden, value)
		slices.SortStableFunc(m.hidden, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	}
	return reference(value)
}

func (m *Mask) hideAll(values map[string]string) {
	for name, value := range values {
		values[name] = m.hide(value)
	}
}

// command keeps the program and its script, and hides other arguments, which may be keys.
func (m *Mask) command(command []string) string {
	line := strings.Join(command, " ")
	var kept []string
	words := strings.Fields(line)
	for i, word := range words {
		if len(kept) == i && (i == 0 && !strings.Contains(word, "=") || scriptName.MatchString(word)) {
			kept = append(kept, word)
		} else if _, value, _ := strings.Cut(word, "="); !strings.HasPrefix(word, "-") || value != "" {
			m.hide(strings.Trim(cmp.Or(value, word), `"'`))
		}
	}
	if len(kept) < len(words) {
		kept = append(kept, reference(jsonText(command)))
	}
	return strings.Join(kept, " ")
}

// Message gives what may be stored of a message: its first line, since the
// subject's own output follows that, with no private value.
func (m *Mask) Message(text string) string {
	for _, value := range m.hidden {
		text = strings.ReplaceAll(text, value, reference(value))
	}
	text, _, _ = strings.Cut(maskAccounts(text), "\n")
	if before, flaw, ok := strings.Cut(text, "fails the content rule: "); ok {
		text = before + "fails the content rule: " + maskFlaw(flaw)
	}
	// A panic's value is the subject's own text.
	if before, _, ok := strings.Cut(text, " panicked: "); ok {
		return before + " panicked"
	}
	return strings.TrimSuffix(strings.TrimSuffix(text, " Its last output:"), ":")
}

func jsonText(value any) string {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // it came from JSON
	return strings.TrimSpace(text.String())
}
