// Package dialect reads what the envelope must know out of the bodies and frames that the SDK leaves
// as bytes: a request's ceiling, and a reply's text, stop reason and usage.
package dialect

import (
	"errors"

	"github.com/cutoff/cutoff/schema/models"
)

// ErrNotModelled is for a body in a format that is not known.
var ErrNotModelled = errors.New("the format is not modelled")

// Dialect is one format of requests and replies.
type Dialect struct {
	// input is a field that every request has.
	input string
	// ceilings has the path of each field that may hold the ceiling. The first is the one to add.
	ceilings [][]string
	// whole reads a plain reply, and chunk a part of a stream.
	whole func(r *Reply, body []byte) error
	chunk func(r *Reply, chunk []byte) error
	// stops gives Converse's stop reason, where the format has another word for it.
	stops map[string]string
}

var dialects = map[models.Format]*Dialect{
	models.Anthropic:        &anthropic,
	models.Nova:             &nova,
	models.Llama:            &llama,
	models.OpenAI:           &openAI,
	models.TitanEmbeddings:  &titanEmbeddings,
	models.CohereEmbeddings: &cohereEmbeddings,
}

// Embeds reports whether replies are vectors, which have no ceiling and no stream.
func (d *Dialect) Embeds() bool { return d.chunk == nil }
