package private

import (
	"cmp"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/schema"
)

// Of lists a charter's account and caller, and what is handed to its subject or to the command app.
func Of(c *schema.Charter, app ...string) Secrets {
	s := cmp.Or(c.Subject, &schema.Subject{})
	all := slices.Concat(Secrets{c.Route.Account, c.Route.Caller}, arguments(app), arguments(s.Command))
	all = slices.AppendSeq(all, maps.Values(s.Env))
	if web := s.HTTP; web != nil {
		for _, value := range web.Headers {
			// A service may repeat a token without the scheme before it.
			_, token, _ := strings.Cut(value, " ")
			all = append(all, value, token)
		}
		for _, path := range []string{web.Ready, web.Path, web.Stop, web.Resume} {
			_, query, _ := strings.Cut(path, "?")
			all = append(all, query)
		}
	}
	// A report names the route and the files anyway, and is of little use without them.
	return slices.DeleteFunc(all, func(value string) bool {
		isRoute := value == c.Route.Region || value == c.Route.Model || value == c.Route.Profile
		return isRoute || exists(value) || exists(filepath.Join(filepath.Dir(c.File), value))
	})
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// arguments lists the values in a command, without the names of its flags and variables.
func arguments(command []string) (values Secrets) {
	_, hidden := Split(command)
	for _, word := range hidden {
		_, value, _ := strings.Cut(word, "=")
		if !strings.HasPrefix(word, "-") {
			// A key in base64 may itself hold an equals sign.
			values = append(values, strings.Trim(word, `"'`))
		}
		values = append(values, strings.Trim(value, `"'`))
	}
	return values
}

var (
	privateField = regexp.MustCompile(`^(charter\.)?(subject\.(command|env|http\.(headers|body))|route\.(account|caller)|exercise)\b`)
	// holder matches the fields that are not private themselves, and privatePart what may be inside one.
	holder      = regexp.MustCompile(`^(charter\.)?(subject|route|subject\.http(\.\w+)?)$`)
	privatePart = regexp.MustCompile(`\b(command|env|headers|body|account|caller)\b|\?`)
)

// Holds reports whether giving a charter's field that value would spell out something private.
func Holds(field, value string) bool {
	return privateField.MatchString(field) || holder.MatchString(field) && privatePart.MatchString(value)
}
