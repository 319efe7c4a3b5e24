package private

import (
	"encoding/json"
	"strings"

	"github.com/cutoff/cutoff/schema"
)

// Flaw drops an account of released text that may quote it.
func Flaw(flaw string) string {
	if strings.ContainsAny(flaw, `":0123456789`) {
		return "cutoff test shows how"
	}
	return flaw
}

// Mask keeps a charter's private values out of what is stored.
type Mask struct {
	// Charter is a copy with references in their place.
	Charter *schema.Charter
	secrets Secrets
}

// NewMask hides accounts, callers, the answer, and all that is handed to the subject or to the command app.
func NewMask(original *schema.Charter, app ...string) (*Mask, error) {
	m := &Mask{Charter: new(schema.Charter), secrets: Of(original, app...)}
	data, err := json.Marshal(original)
	if err == nil {
		err = json.Unmarshal([]byte(Accounts(string(data))), m.Charter)
	}
	if err != nil {
		return nil, err
	}

	c := m.Charter
	c.Route.Account = m.hide(original.Route.Account)
	c.Route.Caller = m.hide(original.Route.Caller)
	if c.Service.Answer != nil {
		c.Service.Answer = &schema.Answer{Text: m.hide(c.Service.Answer.Tool + original.AnswerText())}
	}
	if e := c.Exercise; e != nil {
		for _, endpoint := range []*string{&e.Endpoint, &e.STSEndpoint, &e.QuotasEndpoint, &e.MetricsEndpoint} {
			*endpoint = m.hide(*endpoint)
		}
		for _, pair := range [][2]*schema.Grant{
			{e.Read, original.Exercise.Read}, {e.Invoke, original.Exercise.Invoke},
		} {
			if pair[0] != nil {
				pair[0].Account = m.hide(pair[1].Account)
				pair[0].Caller = m.hide(pair[1].Caller)
			}
		}
	}
	if s := c.Subject; s != nil {
		referToAll(s.Env)
		if s.Command != nil {
			s.Command = []string{Command(original.Subject.Command)}
		}
		if web := s.HTTP; web != nil {
			referToAll(web.Headers)
			for _, path := range []*string{&web.Ready, &web.Path, &web.Stop, &web.Resume} {
				if before, query, ok := strings.Cut(*path, "?"); ok {
					*path = before + "?" + m.hide(query)
				}
			}
			if web.Body != nil {
				web.Body = m.hide(JSON(web.Body))
			}
		}
	}
	return m, nil
}

func (m *Mask) hide(value string) string {
	if value == "" {
		return ""
	}
	m.secrets = append(m.secrets, value)
	return Reference(value)
}

func referToAll(values map[string]string) {
	for name, value := range values {
		if value != "" {
			values[name] = Reference(value)
		}
	}
}

// Message gives what may be stored of a message: its first line, since the
// subject's own output follows that, with no private value.
func (m *Mask) Message(text string) string {
	text, _, _ = strings.Cut(m.secrets.Mask(text), "\n")
	if before, flaw, ok := strings.Cut(text, "fails the content rule: "); ok {
		text = before + "fails the content rule: " + Flaw(flaw)
	}
	// A panic's value is the subject's own text.
	if before, _, ok := strings.Cut(text, " panicked: "); ok {
		return before + " panicked"
	}
	return strings.TrimSuffix(strings.TrimSuffix(text, " Its last output:"), ":")
}
