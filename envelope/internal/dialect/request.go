package dialect

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/cutoff/cutoff/schema/models"
)

// Request is the body of an InvokeModel call.
type Request struct {
	*Dialect
	// Ceiling is nil if the body has none.
	Ceiling *int32

	body   []byte
	fields fields
	// path is where the ceiling is, or would go.
	path []string
}

type fields map[string]json.RawMessage

// ParseRequest reads a body for a model.
func ParseRequest(model string, body []byte) (*Request, error) {
	r := &Request{body: body}
	if err := json.Unmarshal(body, &r.fields); err != nil || r.fields == nil {
		return nil, errors.New("the body is not a JSON object")
	}
	has := func(field string) bool { return r.fields[field] != nil }
	r.Dialect = dialects[models.FormatOf(model, has)]
	if r.Dialect == nil || !has(r.input) {
		return nil, fmt.Errorf("InvokeModel on %s with this body: %w", model, ErrNotModelled)
	}
	for _, path := range r.ceilings {
		value := r.fields.at(path)
		if value == nil {
			continue
		}
		if r.path != nil {
			return nil, errors.New("the body has two ceilings on output tokens")
		}
		r.path = path
		if json.Unmarshal(value, &r.Ceiling) != nil {
			return nil, fmt.Errorf("%s is not a whole number", path[len(path)-1])
		}
	}
	if r.path == nil && !r.Embeds() {
		r.path = r.ceilings[0]
	}
	return r, nil
}

func (f fields) inner(name string) fields {
	var inner fields
	if json.Unmarshal(f[name], &inner) != nil || inner == nil {
		return fields{}
	}
	return inner
}

func (f fields) at(path []string) json.RawMessage {
	if len(path) == 1 {
		return f[path[0]]
	}
	return f.inner(path[0]).at(path[1:])
}

func (f fields) with(path []string, value json.RawMessage) json.RawMessage {
	if len(path) > 1 {
		value = f.inner(path[0]).with(path[1:], value)
	}
	f[path[0]] = value
	data, _ := json.Marshal(f) // every part was read as JSON
	return data
}

// WithCeiling gives the body, which is changed only if its ceiling is another.
func (r *Request) WithCeiling(ceiling int32) []byte {
	if r.Embeds() || r.Ceiling != nil && *r.Ceiling == ceiling {
		return r.body
	}
	return r.fields.with(r.path, strconv.AppendInt(nil, int64(ceiling), 10))
}

// HasCachePoint reports whether any part is marked for the prompt cache.
func (r *Request) HasCachePoint() bool { return r.names("cache_control", "cachePoint") }

// HasMedia reports whether it holds anything whose tokens do not follow from its bytes.
func (r *Request) HasMedia() bool {
	return r.names("image", "images", "image_url", "document", "video", "audio", "input_audio")
}

// names looks for a block's key or type. Most bodies have no such word at all, and need not be read again.
func (r *Request) names(names ...string) bool {
	if !slices.ContainsFunc(names, func(name string) bool { return bytes.Contains(r.body, []byte(`"`+name+`"`)) }) {
		return false
	}
	var body any
	_ = json.Unmarshal(r.body, &body) // it has been read once
	return hasBlock(body, names)
}

// usersOwn are the fields whose JSON may have any keys.
var usersOwn = []string{"input", "json", "input_schema", "inputSchema", "parameters", "schema"}

func hasBlock(value any, names []string) bool {
	switch value := value.(type) {
	case []any:
		return slices.ContainsFunc(value, func(element any) bool { return hasBlock(element, names) })
	case map[string]any:
		for key, field := range value {
			kind, _ := field.(string)
			named := field != nil && slices.Contains(names, key) || key == "type" && slices.Contains(names, kind)
			if named || !slices.Contains(usersOwn, key) && hasBlock(field, names) {
				return true
			}
		}
	}
	return false
}

// HasTools reports whether it offers the model any.
func (r *Request) HasTools() bool { return r.fields["tools"] != nil || r.fields["toolConfig"] != nil }
