// Package models is the dated table of what is known about Bedrock's models. It needs
// only the standard library, so that the envelope and the inert Bedrock can share it.
package models

import (
	_ "embed" // for the table
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"sync"
)

//go:embed models.json
var tableJSON []byte

// Model has one model's limits. A figure of 0 is not known.
type Model struct {
	// ID is the base ID, less its date and version. Without a provider, it matches any.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Burndown is the quota units that one output token costs.
	Burndown int64 `json:"burndown"`
	// MaxTokens is the highest ceiling that Bedrock accepts.
	MaxTokens int64 `json:"maxTokens"`
}

// Family has the input tokens that some models add to what a request holds.
type Family struct {
	// Name is empty for models of which nothing is known, whose figures are assumed.
	Name string `json:"name"`
	// IDs has a part of each of its models' IDs.
	IDs []string `json:"ids"`
	// Request is the chat template around one message.
	Request int64 `json:"request"`
	// Tools is the instructions that come with any tools, and ForcedTool what a choice of any or of one tool adds.
	Tools      int64 `json:"tools"`
	ForcedTool int64 `json:"forcedTool"`
	// Thinking is the instructions that come with reasoning.
	Thinking int64 `json:"thinking"`
	// OutputSchema is the instructions that come with one. At 0, the schema only constrains
	// sampling, and costs nothing.
	OutputSchema int64  `json:"outputSchema"`
	Image        Images `json:"image"`
}

// Images says what an image costs.
type Images struct {
	// Each is the cost of any image, if its size does not matter.
	Each int64 `json:"each"`
	// Patch is the side, in pixels, of the square that makes one token.
	Patch int `json:"patch"`
	// ShortSide is the size to which a smaller image is enlarged.
	ShortSide int `json:"shortSide"`
	// Most is the cost to which a larger image is shrunk.
	Most int64 `json:"most"`
}

type table struct {
	Date     string   `json:"date"`
	Models   []Model  `json:"models"`
	Families []Family `json:"families"`
	Others   Family   `json:"others"`
}

var known = sync.OnceValue(func() (t table) {
	err := json.Unmarshal(tableJSON, &t)
	if err != nil {
		panic(err)
	}
	return t
})

// Date is when the table was last checked.
func Date() string { return known().Date }

// release ends an ID, as in -20250929-v1:0:200k. A -v2 is another model, with figures of its own.
var release = regexp.MustCompile(`(-\d{8})?(-v1)?(:\w+)*$`)

// Find returns the row of the first ID or ARN that has one, or the zero Model.
func Find(ids ...string) Model {
	for _, id := range ids {
		id = id[strings.LastIndexByte(id, '/')+1:]
		id = release.ReplaceAllString(id, "")
		for _, model := range known().Models {
			// Profile prefixes are an open set.
			if id == model.ID || strings.HasSuffix(id, "."+model.ID) {
				return model
			}
		}
	}
	return Model{}
}

// FamilyOf returns the family of the first ID or ARN that has one, or else one with no name.
func FamilyOf(ids ...string) Family {
	for _, id := range ids {
		isPart := func(part string) bool { return strings.Contains(id, part) }
		for _, family := range known().Families {
			if slices.ContainsFunc(family.IDs, isPart) {
				return family
			}
		}
	}
	return known().Others
}

// Costliest has the highest overheads of any family, for a bound on a model that is not known.
func Costliest() (most Family) {
	for _, f := range known().Families {
		most = Costlier(most, f)
	}
	return most
}

// Costlier has the higher of each overhead of two families.
func Costlier(a, b Family) Family {
	return Family{
		Request:      max(a.Request, b.Request),
		Tools:        max(a.Tools, b.Tools),
		ForcedTool:   max(a.ForcedTool, b.ForcedTool),
		Thinking:     max(a.Thinking, b.Thinking),
		OutputSchema: max(a.OutputSchema, b.OutputSchema),
	}
}
