package dialect

import (
	"cmp"
	"encoding/json"

	"github.com/cutoff/cutoff/envelope/ledger"
)

var anthropic = Dialect{
	input: "messages", ceilings: [][]string{{"max_tokens"}},
	whole: readAnthropic, chunk: readAnthropicChunk,
	stops: map[string]string{"refusal": "content_filtered"},
}

// anthropicBlock is a whole block, the start of one, or a delta.
type anthropicBlock struct {
	Type, ID, Name            string
	Text, Thinking, Signature string
	Data                      []byte
	Input                     json.RawMessage
	PartialJSON               string `json:"partial_json"`
	StopReason                string `json:"stop_reason"`
}

func (b *anthropicBlock) tell(r *Reply, index int) {
	if b.Name != "" {
		r.beginTool(index, b.ID, b.Name, b.Type)
	}
	r.write(Text, index, b.Text)
	r.write(Reasoning, index, b.Thinking)
	r.seal(index, b.Signature, b.Data)
	r.write(ToolUse, index, b.PartialJSON)
}

type anthropicUsage struct {
	Output     int64 `json:"output_tokens"`
	CacheRead  int64 `json:"cache_read_input_tokens"`
	CacheWrite int64 `json:"cache_creation_input_tokens"`
}

func (u *anthropicUsage) tell(r *Reply) {
	r.count(ledger.Usage{Output: u.Output, CacheRead: u.CacheRead, CacheWrite: u.CacheWrite})
}

func readAnthropic(r *Reply, body []byte) error {
	var reply struct {
		additions
		Type       string
		Content    []anthropicBlock
		StopReason string `json:"stop_reason"`
		Usage      anthropicUsage
	}
	err := r.decode(body, &reply)
	for i, block := range reply.Content {
		block.tell(r, i)
		r.write(ToolUse, i, string(block.Input))
	}
	reply.Usage.tell(r)
	// The older Text Completions format has a stop reason too.
	if reply.Content != nil {
		r.stop(reply.StopReason)
	}
	return err
}

func readAnthropicChunk(r *Reply, data []byte) error {
	var chunk struct {
		additions
		Type    string
		Index   int
		Message struct{ Usage anthropicUsage }
		Block   anthropicBlock `json:"content_block"`
		Delta   anthropicBlock
		Usage   anthropicUsage
		Error   struct{ Type, Message string }
	}
	err := r.decode(data, &chunk)
	switch chunk.Type {
	case "message_start":
		r.understood = true
		chunk.Message.Usage.tell(r)
	case "content_block_start":
		chunk.Block.tell(r, chunk.Index)
	case "content_block_delta":
		chunk.Delta.tell(r, chunk.Index)
	case "message_delta":
		r.StopReason = cmp.Or(chunk.Delta.StopReason, r.StopReason)
		chunk.Usage.tell(r)
	case "message_stop":
		r.stop(r.StopReason)
	case "error":
		return &Exception{"ModelStreamErrorException", chunk.Error.Type + ": " + chunk.Error.Message}
	}
	return err
}
