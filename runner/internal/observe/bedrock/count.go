package bedrock

import (
	"bytes"
	"hash/maphash"

	"github.com/valyala/fastjson"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema/models"
)

// What every family's chat template puts around a part of a conversation.
const (
	tokensPerTurn     = 3
	tokensPerToolStep = 20
)

// counter works out a request's input tokens, in the order in which a prompt is cached.
type counter struct {
	family *models.Family
	// declared has the tokens of each kind of media that the charter gives.
	declared map[string]int64
	// answer is looked for in all text until it is nil.
	answer *quotable
	// ofModel is set within one of the model's own turns.
	ofModel bool

	// sent is the bytes of content on the wire. cost is in bytes of prose, so that it is rounded once.
	sent int
	cost int64
	// replied is the part of cost by which earlier replies are longer than their text.
	replied int64
	// task is that of the last prompt, and quoted that of the last earlier reply.
	task, quoted string
	quotes       quotes
	// unsized is a kind of media whose cost is not known.
	unsized string

	// hash is of the content so far. It is nil if the request has no cache point.
	hash *maphash.Hash
	// shared is of the same content, less the runner's own openings and prompts. It is nil before the first opening.
	shared *maphash.Hash
	// prefixes ends each part of the input that a cache point follows, and opening is the tokens
	// up to the end of the first opening.
	prefixes []prefix
	opening  int64
	// invalid is the first reason that a block is refused.
	invalid string
}

func (n *counter) tokens() int64 {
	return max((n.cost+wire.BytesPerToken-1)/wire.BytesPerToken, 0)
}

func (n *counter) addTokens(tokens int64) { n.cost += tokens * wire.BytesPerToken }

// see takes in content that is on the wire, whatever it costs.
func (n *counter) see(content []byte) {
	n.sent += len(content)
	if n.hash != nil {
		_, _ = n.hash.Write(content)
	}
	if n.shared != nil {
		_, _ = n.shared.Write(content)
	}
}

// seeOwn is see for the runner's own text, which stands for a task's and so must not keep its opening from being read.
func (n *counter) seeOwn(content []byte) {
	shared := n.shared
	n.shared = nil
	n.see(content)
	n.shared = shared
}

// prose counts a text. A marker in it stands for the part of its prompt or reply that was never written out,
// so a text that was cut costs only what is left of it.
func (n *counter) prose(text []byte) {
	if n.answer != nil {
		n.answer.find(text, n.ofModel, &n.quotes)
	}
	for {
		before, marker, after, found := wire.CutMarker(text)
		n.see(before)
		n.cost += int64(len(before))
		if !found {
			return
		}
		n.mark(marker)
		padding := 0
		if n.shared != nil {
			padding = wire.PaddingLength(after)
		}
		n.seeOwn(text[len(before) : len(text)-len(after)+padding])
		n.cost += int64(padding)
		text = after[padding:]
	}
}

func (n *counter) mark(marker wire.Marker) {
	switch marker.Kind {
	case wire.PromptMarker:
		// The last one counts: earlier turns of a conversation may be other tasks.
		n.task = marker.Name
	case wire.ReplyMarker:
		n.quoted = marker.Name
		n.replied += max(marker.Unwritten, 0)
	case wire.OpeningMarker:
		if n.hash != nil && n.shared == nil {
			// The declared reads are met first by what the application itself puts before the prompt.
			n.addTokens(-min(n.tokens(), marker.Tokens))
			// Openings of one name differ only in their length, so that is kept out of the digest.
			n.shared = new(maphash.Hash)
			n.shared.SetSeed(digestSeed)
			maphash.WriteComparable(n.shared, n.hash.Sum64())
			_, _ = n.shared.WriteString(marker.Name)
			n.opening = n.tokens() + marker.Tokens
		}
	}
	n.cost += marker.Unwritten
}

// structured counts JSON, in which the punctuation after each name and between values makes a token of its own.
func (n *counter) structured(text []byte) {
	n.prose(text)
	n.addTokens(int64(bytes.Count(text, []byte(`":`)) + bytes.Count(text, []byte(`,`))))
}

func (n *counter) value(v *fastjson.Value) {
	if v != nil {
		n.structured(v.MarshalTo(nil))
	}
}

func (n *counter) blocks(blocks []*fastjson.Value) {
	for _, block := range blocks {
		fields, err := block.Object()
		if err != nil {
			n.refuse("A content block must be an object.")
			continue
		}
		fields.Visit(n.member)
	}
}

// member counts the one member of a content block or of a tool.
func (n *counter) member(kind []byte, v *fastjson.Value) {
	switch string(kind) {
	case "text":
		text := v.GetStringBytes()
		if len(text) == 0 {
			n.refuse("The text field in a ContentBlock object is blank.")
		}
		n.prose(text)
	case "cachePoint":
		n.cachePoint(string(v.GetStringBytes("ttl")) == "1h")
	case "toolUse":
		n.addTokens(tokensPerToolStep)
		n.prose(v.GetStringBytes("name"))
		n.value(v.Get("input"))
	case "toolResult":
		n.addTokens(tokensPerToolStep)
		n.resultBlocks(v.GetArray("content"))
	case "reasoningContent":
		// Its signature, and reasoning that was redacted, are not put to the model as text.
		n.prose(v.GetStringBytes("reasoningText", "text"))
	case "guardContent":
		n.prose(v.GetStringBytes("text", "text"))
		if v.Exists("image") {
			n.image(v.Get("image"))
		}
	case "citationsContent":
		n.resultBlocks(v.GetArray("content"))
	case "image":
		n.image(v)
	case "document":
		n.document(v)
	case "video", "audio":
		n.media(string(kind), v)
	default:
		n.value(v)
	}
}

// resultBlocks allows a text that is empty, as a tool's may be.
func (n *counter) resultBlocks(blocks []*fastjson.Value) {
	invalid := n.invalid
	n.blocks(blocks)
	n.invalid = invalid
}

func (n *counter) cachePoint(forHour bool) {
	if n.hash == nil {
		return
	}
	if n.shared != nil {
		n.prefixes = append(n.prefixes, prefix{
			digest:  n.shared.Sum64(),
			tokens:  min(n.opening, n.tokens()),
			forHour: forHour,
		})
	}
	n.prefixes = append(n.prefixes, prefix{
		digest:  n.hash.Sum64(),
		tokens:  n.tokens(),
		forHour: forHour,
		ofTask:  n.task != "",
	})
}

func (n *counter) refuse(reason string) {
	if n.invalid == "" {
		n.invalid = reason
	}
}

// tools counts a toolConfig. Tools that the service runs itself come without the usual instructions.
func (n *counter) tools(config *fastjson.Value) {
	tools := config.GetArray("tools")
	for _, tool := range tools {
		if tool.Exists("toolSpec") {
			n.addTokens(n.family.Tools)
			break
		}
	}
	if config.Exists("toolChoice", "any") || config.Exists("toolChoice", "tool") {
		n.addTokens(n.family.ForcedTool)
	}
	n.blocks(tools)
}

// settings counts what a request's options add to its prompt.
func (n *counter) settings(root *fastjson.Value) {
	// A task's declared input is what Bedrock reported for it, the template included.
	if n.task == "" {
		n.addTokens(n.family.Request)
	}
	if schema := root.GetStringBytes("outputConfig", "textFormat", "structure", "jsonSchema",
		"schema"); schema != nil && n.family.OutputSchema > 0 {
		n.addTokens(n.family.OutputSchema)
		n.structured(schema)
	}
	fields := root.GetObject("additionalModelRequestFields")
	fields.Visit(func(_ []byte, v *fastjson.Value) {
		// Each provider and SDK has its own name for the field.
		if string(v.GetStringBytes("type")) == "enabled" {
			n.addTokens(n.family.Thinking)
		}
	})
}
