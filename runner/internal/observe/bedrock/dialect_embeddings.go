package bedrock

import (
	"cmp"
	"slices"
	"strings"

	"github.com/valyala/fastjson"
)

var (
	titanEmbeddings = dialect{
		toConverse: fromTitanEmbeddings, reply: titanEmbeddingsReply,
		settings: []string{"dimensions", "normalize"},
	}
	cohereEmbeddings = dialect{
		toConverse: fromCohereEmbeddings, reply: cohereEmbeddingsReply,
		settings: []string{"input_type", "truncate", "output_dimension", "max_tokens"},
	}
)

// vectors is what an embedding request asks for.
type vectors struct {
	texts  []string
	length int
	// byType is set if the reply also or only lists them under the name of their type.
	byType bool
}

const mostCohereTexts = 96

func fromTitanEmbeddings(c *incoming, request *fastjson.Value) object {
	c.vectors = vectors{texts: []string{str(take(request, "inputText"))}, length: 1536}
	if !strings.Contains(c.Model, "-v1") {
		c.vectors.byType = true
		c.chooseLength(request.GetInt("dimensions"), 1024, 512, 256)
	}
	takeFloatType(request, "embeddingTypes")
	return c.vectors.asConverse()
}

func fromCohereEmbeddings(c *incoming, request *fastjson.Value) object {
	c.vectors = vectors{length: 1024, byType: takeFloatType(request, "embedding_types")}
	for _, text := range take(request, "texts").GetArray() {
		c.vectors.texts = append(c.vectors.texts, str(text))
	}
	if strings.Contains(c.Model, "-v4") {
		c.vectors.byType = true
		c.chooseLength(request.GetInt("output_dimension"), 1536, 1024, 512, 256)
	}
	if len(c.vectors.texts) > mostCohereTexts || !request.Exists("input_type") {
		c.refuse("Malformed input request: input_type is required, and texts takes at most %d.", mostCohereTexts)
	}
	return c.vectors.asConverse()
}

// takeFloatType leaves a list of any other types in the request, which is then not modelled.
func takeFloatType(request *fastjson.Value, field string) bool {
	types := request.GetArray(field)
	if len(types) != 1 || str(types[0]) != "float" {
		return false
	}
	request.Del(field)
	return true
}

// chooseLength takes the first of the lengths if none is asked for.
func (c *incoming) chooseLength(asked int, lengths ...int) {
	c.vectors.length = cmp.Or(asked, lengths[0])
	if !slices.Contains(lengths, c.vectors.length) {
		c.refuse("Malformed input request: the dimension must be one of %v.", lengths)
	}
}

func (v *vectors) asConverse() object {
	var content []object
	for _, text := range v.texts {
		content = append(content, object{"text": text})
	}
	return object{"messages": []object{{"role": "user", "content": content}}}
}

func titanEmbeddingsReply(x *exchange) object {
	vector := x.content.vectors[0]
	reply := object{"embedding": vector, "inputTextTokenCount": x.content.usage.Input}
	if x.request.vectors.byType {
		reply["embeddingsByType"] = object{"float": vector}
	}
	return reply
}

func cohereEmbeddingsReply(x *exchange) object {
	asked := &x.request.vectors
	all := x.content.vectors
	reply := object{"id": x.id("embed-"), "texts": asked.texts, "response_type": "embeddings_floats", "embeddings": all}
	if asked.byType {
		reply["response_type"] = "embeddings_by_type"
		reply["embeddings"] = object{"float": all}
	}
	return reply
}
