package bedrock

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/valyala/fastjson"
)

// A dialect is one format of InvokeModel's bodies. Its requests are put into Converse's,
// so that they are checked and counted by the same code.
type dialect struct {
	// makers has a part of the ID of each model that takes it, and sign a field that only it has.
	makers []string
	sign   string
	// toConverse takes out of the request what it has used. settings may be left, and cost no tokens of their own.
	toConverse func(c *incoming, request *fastjson.Value) object
	settings   []string
	reply      func(x *exchange) object
}

var dialects = []*dialect{&anthropic, &nova, &llama, &openAI}

// object is JSON that is being written.
type object map[string]any

// unmodelled is the error for a request of which the service cannot tell what AWS would make.
type unmodelled string

func (u unmodelled) Error() string { return string(u) }

// dialectOf goes by the model. Only where an ARN hides that does it go by the body.
func (c *incoming) dialectOf(request *fastjson.Value) *dialect {
	ids := strings.Join(c.family.IDs, " ") + " " + c.Model
	isMaker := func(maker string) bool { return strings.Contains(ids, maker) }
	for _, d := range dialects {
		if slices.ContainsFunc(d.makers, isMaker) {
			return d
		}
	}
	for _, d := range dialects {
		if strings.HasPrefix(c.Model, "arn:") && request.Exists(d.sign) {
			return d
		}
	}
	return nil
}

// translate gives an InvokeModel request as Converse's. What is not a JSON object comes out empty, and is refused as such.
func (c *incoming) translate(body []byte, header http.Header) ([]byte, error) {
	request, err := fastjson.ParseBytes(body)
	if err != nil || request.Type() != fastjson.TypeObject {
		return nil, nil
	}
	c.dialect = c.dialectOf(request)
	if c.dialect == nil {
		return nil, unmodelled("InvokeModel on a model whose format is not known")
	}
	converse := c.dialect.toConverse(c, request)
	if err := c.dialect.checkRest(request); err != nil {
		return nil, err
	}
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
	if word, differs := words[x.reply.StopReason]; differs {
		return word
	}
	return x.reply.StopReason
}
