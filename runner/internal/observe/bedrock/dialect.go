package bedrock

import (
	"bytes"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/valyala/fastjson"
)

// A dialect is one format of InvokeModel's bodies. Its requests are put into Converse's,
// so that they are checked and counted by the same code.
type dialect struct {
	// toConverse may take fields out of the request. Whatever it leaves becomes additionalModelRequestFields.
	toConverse func(c *incoming, request *fastjson.Value) object
	reply      func(x *exchange) object
}

// object is JSON that is being written.
type object map[string]any

// dialectOf gives nil for a format that is not modelled. An application profile hides its model, and so the body counts too.
func (c *incoming) dialectOf(request *fastjson.Value) *dialect {
	named := func(part string) bool { return strings.Contains(c.Model, part) }
	switch {
	case request.Exists("prompt") && (named("meta.llama") || request.Exists("max_gen_len")):
		return &llama
	case !request.Exists("messages"):
		return nil
	case named("anthropic.") || request.Exists("anthropic_version"):
		return &anthropic
	case strings.HasPrefix(c.family.Name, "Nova") || request.Exists("schemaVersion"):
		return &nova
	case c.family.Name == "gpt-oss" || named("openai.") || named("ai21.jamba"):
		return &openAI
	}
	return nil
}

// translate gives an InvokeModel request as Converse's. What is not a JSON object comes out empty, and is refused as such.
func (c *incoming) translate(body []byte, header http.Header) (_ []byte, modelled bool) {
	request, err := fastjson.ParseBytes(body)
	if err != nil || request.Type() != fastjson.TypeObject {
		return nil, true
	}
	c.dialect = c.dialectOf(request)
	if c.dialect == nil {
		return nil, false
	}
	converse := c.dialect.toConverse(c, request)
	converse["additionalModelRequestFields"] = raw(request)
	if tier := first(header, "X-Amzn-Bedrock-Service-Tier"); tier != "" {
		converse["serviceTier"] = object{"type": tier}
	}
	if first(header, "X-Amzn-Bedrock-Guardrailidentifier") != "" {
		converse["guardrailConfig"] = object{}
	}
	translated, err := encode(converse)
	if err != nil {
		// The parser lets pass some text that is not JSON.
		return nil, true
	}
	return translated, true
}

func encode(o object) ([]byte, error) {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(o)
	return data.Bytes(), err
}

// raw gives null for a value that is absent.
func raw(v *fastjson.Value) json.RawMessage {
	if v == nil {
		return nil
	}
	return v.MarshalTo(nil)
}

// take removes a field, and gives nil if it was absent or null.
func take(v *fastjson.Value, name string) *fastjson.Value {
	field := v.Get(name)
	v.Del(name)
	if field == nil || field.Type() == fastjson.TypeNull {
		return nil
	}
	return field
}

func str(v *fastjson.Value, path ...string) string { return string(v.GetStringBytes(path...)) }

func ceiling(v *fastjson.Value) object {
	if v == nil {
		return object{}
	}
	return object{"maxTokens": raw(v)}
}

// contentOf takes a string, which is one text block, or a list of what convert makes into blocks.
func contentOf(v *fastjson.Value, convert func(*fastjson.Value) []object) (blocks []object) {
	if text := str(v); text != "" {
		return []object{{"text": text}}
	}
	for _, part := range v.GetArray() {
		blocks = append(blocks, convert(part)...)
	}
	return blocks
}

func toolSpec(tool, schema *fastjson.Value) object {
	spec := object{"name": str(tool, "name"), "inputSchema": object{"json": raw(schema)}}
	if description := str(tool, "description"); description != "" {
		spec["description"] = description
	}
	return object{"toolSpec": spec}
}

// offerTools leaves an empty list out, which only Converse refuses.
func (o object) offerTools(tools []object, forced bool) {
	if len(tools) == 0 {
		return
	}
	config := object{"tools": tools}
	if forced {
		config["toolChoice"] = object{"any": object{}}
	}
	o["toolConfig"] = config
}

func (o object) demandSchema(schema *fastjson.Value) {
	if schema != nil {
		structure := object{"jsonSchema": object{"schema": string(raw(schema))}}
		o["outputConfig"] = object{"textFormat": object{"structure": structure}}
	}
}

// stopReason gives a dialect's word for one of Converse's. Any that it has none for stays as it is.
func (x *exchange) stopReason(words map[string]string) string {
	if word, differs := words[x.reply.StopReason]; differs {
		return word
	}
	return x.reply.StopReason
}
