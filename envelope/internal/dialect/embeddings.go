package dialect

import "encoding/json"

var (
	titanEmbeddings  = Dialect{input: "inputText", whole: readEmbeddings}
	cohereEmbeddings = Dialect{input: "input_type", whole: readEmbeddings}
)

// readEmbeddings takes the vectors' JSON for the answer's text.
func readEmbeddings(r *Reply, body []byte) error {
	var reply struct {
		additions
		Embedding, Embeddings, EmbeddingsByType json.RawMessage
	}
	err := r.decode(body, &reply)
	for _, vectors := range [...]json.RawMessage{reply.Embedding, reply.Embeddings, reply.EmbeddingsByType} {
		if len(vectors) > 0 && string(vectors) != "null" {
			r.write(Text, 0, string(vectors))
			r.stop("end_turn")
			break
		}
	}
	return err
}
