package schema

import (
	_ "embed" // for the table
	"encoding/json"
	"regexp"
	"strings"
	"sync"
)

//go:embed models.json
var modelsJSON []byte

// Model is a row of the table of known models. A figure of 0 is not known.
type Model struct {
	// ID is the base ID, less its date and version. Without a provider, it matches any.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Burndown is the quota units that one output token costs.
	Burndown int64 `json:"burndown"`
	// MaxTokens is the highest ceiling that Bedrock accepts.
	MaxTokens int64 `json:"maxTokens"`
}

type modelTable struct {
	Date   string  `json:"date"`
	Models []Model `json:"models"`
}

var knownModels = sync.OnceValue(func() (table modelTable) {
	err := json.Unmarshal(modelsJSON, &table)
	if err != nil {
		panic(err)
	}
	return table
})

// release ends an ID, as in -20250929-v1:0:200k. A -v2 is another model, with figures of its own.
var release = regexp.MustCompile(`(-\d{8})?(-v1)?(:\w+)*$`)

// Known returns the target's row in the table of known models, or the zero Model.
func (t Target) Known() Model {
	// An application profile names no model, which leaves the one beside it.
	for _, id := range []string{t.Profile, t.Model} {
		id = id[strings.LastIndexByte(id, '/')+1:]
		id = release.ReplaceAllString(id, "")
		for _, model := range knownModels().Models {
			// Profile prefixes are an open set.
			if id == model.ID || strings.HasSuffix(id, "."+model.ID) {
				return model
			}
		}
	}
	return Model{}
}

// Contradictions returns the findings in which the table of known models contradicts the
// route or its fallback. A ceiling that Bedrock refuses is fatal; a low burndown is not.
func (c *Charter) Contradictions() []Finding {
	a := &audit{Charter: c}
	a.checkModels()
	return a.found
}

func (a *audit) checkModels() {
	a.checkModel("route", a.Route.Target)
	if a.Route.Fallback != nil {
		a.checkModel("route.fallback", a.Route.Fallback.Target)
	}
}

func (a *audit) checkModel(field string, t Target) {
	model, date := t.Known(), knownModels().Date
	if model.MaxTokens > 0 && int64(t.MaxTokens) > model.MaxTokens {
		a.report(fatal, field+".maxTokens",
			"is %d, but Bedrock refuses more than %d for %s (cutoff's table of %s): write maxTokens: %[2]d, or less",
			t.MaxTokens, model.MaxTokens, model.Name, date)
	}
	if t.Burndown < model.Burndown {
		a.report(warning, field+".burndown",
			"is %d, but an output token costs %d quota units on %s (cutoff's table of %s): write burndown: %[2]d",
			t.Burndown, model.Burndown, model.Name, date)
	}
}
