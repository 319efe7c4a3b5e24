package bedrock

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/schema/models"
)

// A dialect is one format of InvokeModel's bodies. Its requests are put into Converse's,
// so that they are checked and counted by the same code.
type dialect struct {
	// toConverse takes out of the request what it has used. settings may be left, and cost no tokens of their own.
	toConverse func(c *incoming, request *fastjson.Value) object
	settings   []string
	reply      func(x *exchange) object
	// A stream is its opening chunks, those of each piece of text, and its closing ones. They are nil if it has none.
	opening, closing func(x *exchange) []object
	piece            func(x *exchange, text string) []object
}

var dialects = map[models.Format]*dialect{
	models.Anthropic:        &anthropic,
	models.Nova:             &nova,
	models.Llama:            &llama,
	models.OpenAI:           &openAI,
	models.TitanEmbeddings:  &titanEmbeddings,
	models.CohereEmbeddings: &cohereEmbeddings,
}

// object is JSON that is being written.
type object map[string]any

// unmodelled is the error for a request of which the service cannot tell what AWS would make.
type unmodelled string

func (u unmodelled) Error() string { return string(u) }

func (c *incoming) findDialect(request *fastjson.Value, routes []Route) error {
	route := &routes[c.route]
	isRoute := route.Model == c.Model
	ids := c.Model
	if isRoute {
		ids += " " + route.BaseModel
	}
	format := models.FormatOf(ids, func(field string) bool { return request.Exists(field) })
	c.dialect = dialects[format]
	c.Embedding = format.Embeds()
	switch {
	case c.dialect == nil:
		return unmodelled("InvokeModel on a model whose format is not known")
	case c.Embedding && !isRoute:
		return unmodelled("an embedding model that is not the charter's route")
	case c.Embedding && c.Streams():
		c.refuse("The model is unsupported for streaming.")
	}
	return nil
}

// translate gives an InvokeModel request as Converse's. What is not a JSON object comes out empty, and is refused as such.
func (c *incoming) translate(body []byte, header http.Header, routes []Route) ([]byte, error) {
	request, err := fastjson.ParseBytes(body)
	if err != nil || request.Type() != fastjson.TypeObject {
		return nil, nil
	}
	if err := c.findDialect(request, routes); err != nil {
		return nil, err
	}
	converse := c.dialect.toConverse(c, request)
	if err := c.dialect.checkRest(request); err != nil {
		return nil, err
	}
	converse["additionalModelRequestFields"] = raw(request)
	if tier := first(header, "X-Amzn-Bedrock-Service-Tier"); tier != "" {
		converse["serviceTier"] = object{"type": tier}
	}
	if metadata := first(header, "X-Amzn-Bedrock-Request-Metadata"); metadata != "" {
		converse["requestMetadata"] = json.RawMessage(metadata)
	}
	if first(header, "X-Amzn-Bedrock-Guardrailidentifier") != "" {
		converse["guardrailConfig"] = object{}
	}
	translated, err := encode(converse)
	if err != nil {
		// The parser lets pass some text that is not JSON.
		return nil, nil
	}
	return translated, nil
}

var fieldName = regexp.MustCompile(`^[\w-]{1,40}$`)

// checkRest finds a field that AWS might refuse, or charge for.
func (d *dialect) checkRest(request *fastjson.Value) (err error) {
	request.GetObject().Visit(func(key []byte, _ *fastjson.Value) {
		name := string(key)
		if err == nil && !slices.Contains(d.settings, name) && name != "amazon-bedrock-guardrailConfig" {
			err = unmodelled(fmt.Sprintf("InvokeModel with the field %q, on this model", fieldName.FindString(name)))
		}
	})
	return err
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

// inferenceConfig leaves out each value that is nil.
func inferenceConfig(ceiling, temperature, topP *fastjson.Value) object {
	config := object{}
	for name, v := range map[string]*fastjson.Value{"maxTokens": ceiling, "temperature": temperature, "topP": topP} {
		if v != nil && v.Type() != fastjson.TypeNull {
			config[name] = raw(v)
		}
	}
	return config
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
	if x.blocked() && x.request.Guardrail {
		// As recorded: the model knows nothing of the guardrail, and only Bedrock's own field tells.
		return cmp.Or(words["end_turn"], "end_turn")
	}
	return cmp.Or(words[x.reply.StopReason], x.reply.StopReason)
}

func (x *exchange) blocked() bool { return x.reply.StopReason == "guardrail_intervened" }

// encodeForModel adds Bedrock's own word of a guardrail to a reply or a chunk.
func (x *exchange) encodeForModel(o object) []byte {
	if x.blocked() {
		o["amazon-bedrock-guardrailAction"] = "INTERVENED"
	}
	data, _ := encode(o) // a tool's input is known to be JSON
	return bytes.TrimSpace(data)
}
