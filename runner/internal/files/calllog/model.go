package calllog

import (
	"regexp"
	"strings"
)

// bedrockID is provider.model, after any routing prefix. A name such as gpt-4.1 is not one.
var bedrockID = regexp.MustCompile(`^(us-gov\.)?[a-z][a-z0-9]+\.[a-z][\w.:-]+$`)

// ModelID reduces the spellings of one model to one: it drops an ARN's start, a gateway's
// prefix such as bedrock/, and letter case. It keeps the routing, which has a quota of its own.
func ModelID(model string) string {
	model = strings.ToLower(model)
	model = strings.TrimPrefix(model, "bedrock:")
	last := model[strings.LastIndexByte(model, '/')+1:]
	if strings.Contains(model, "arn:") || strings.HasPrefix(model, "bedrock/") || bedrockID.MatchString(last) {
		return last
	}
	return model
}

// IsBedrockID reports whether text has the form of a model's or profile's ID or ARN.
func IsBedrockID(text string) bool {
	return strings.HasPrefix(text, "arn:") || bedrockID.MatchString(ModelID(text))
}

// Model is the [ModelID] of the current record, or empty if it names none.
func (r *Reader) Model() string {
	spelt := r.Text(modelName)
	id := r.Text(modelID)
	if id != "" && r.format.Model.Value == "" && r.prefersID(id) {
		spelt = id
	}
	if r.isAlias(spelt) {
		return ""
	}
	if spelt != r.spelt {
		r.spelt = strings.Clone(spelt)
		r.model = ModelID(r.spelt)
	}
	return r.model
}

// isAlias spots the name of a group, which a gateway logs for a call that failed on any of its models.
func (r *Reader) isAlias(model string) bool {
	return model != "" && model == r.Text(modelGroup) && r.Failed() && r.Unanswered() && !IsBedrockID(model)
}

// isBedrockID remembers its last answer, since most records repeat their ID.
func (r *Reader) isBedrockID(id string) bool {
	if id != r.lastID {
		r.lastID = strings.Clone(id)
		r.lastIsBedrock = IsBedrockID(id)
	}
	return r.lastIsBedrock
}

// prefersID tells Bedrock's modelId from the key that a gateway or tracer gives a deployment.
func (r *Reader) prefersID(id string) bool {
	if r.Column(modelName) == "" || r.isBedrockID(id) {
		return true
	}
	// A gateway may log a failure with its deployment and no model.
	return r.Text(modelName) == "" && !r.Unanswered()
}
