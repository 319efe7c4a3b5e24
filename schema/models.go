package schema

import "github.com/cutoff/cutoff/schema/models"

// Known returns the target's row in the table of known models, or the zero Model.
// An application profile names no model, which leaves the one beside it.
func (t Target) Known() models.Model { return models.Find(t.Profile, t.Model) }

// Family returns what the target adds to a request: by the table, and then by the charter.
func (t Target) Family() models.Family {
	family := models.FamilyOf(t.Profile, t.Model)
	if t.Tokens.Request != nil {
		family.Request = *t.Tokens.Request
	}
	if t.Tokens.Tools != nil {
		family.Tools = *t.Tokens.Tools
	}
	return family
}

// Media gives the tokens that are declared for each kind of block, by its name in a request.
func (t Tokens) Media() map[string]int64 {
	declared := map[string]int64{}
	for kind, tokens := range map[string]*int64{
		"image":    t.Image,
		"document": t.Document,
		"video":    t.Video,
		"audio":    t.Audio,
	} {
		if tokens != nil {
			declared[kind] = *tokens
		}
	}
	return declared
}

// Contradictions returns the findings in which the table of known models contradicts the
// route or its fallback. A ceiling that Bedrock refuses is fatal; a low burndown is not.
func (c *Charter) Contradictions() []Finding {
	a := &audit{Charter: c}
	a.checkModels()
	return a.found
}

func (a *audit) checkModels() {
	for _, route := range a.Routes() {
		a.checkModel(route.Field, route.Target)
	}
}

func (a *audit) checkModel(field string, t Target) {
	model := t.Known()
	date := models.Date()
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
