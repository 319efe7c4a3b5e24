package dialect

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// Reply is what has been read of one.
type Reply struct {
	Blocks []*Block
	// StopReason is in Converse's words.
	StopReason string
	// Usage is nil unless it was reported in full.
	Usage *ledger.Usage
	// FirstToken and LongestGap are as in the ledger.
	FirstToken, LongestGap time.Duration
	// Err is set for any end but a whole answer.
	Err error

	// ended is set by the format's own last word.
	ended, blocked bool
	// understood is set once some part was of the format.
	understood bool
	// reasoning is set within tags that mark it.
	reasoning bool
	// counts has the highest of each that was told so far.
	counts ledger.Usage
	// hasOutput is set once the model has written anything, and fresh is the text of the frame in hand.
	hasOutput bool
	fresh     string
}

// BlockKind says what a block holds.
type BlockKind int

// The kinds of block.
const (
	Text BlockKind = iota
	Reasoning
	ToolUse
)

// Block is one part of an answer.
type Block struct {
	Kind BlockKind
	// Text is a tool's input as JSON.
	Text []byte
	// ID, Name and Type are those of a tool call. Signature and Redacted go with reasoning.
	ID, Name, Type string
	Signature      string
	Redacted       []byte

	index int
}

// block finds the one that a piece belongs to. Nova numbers each piece of text anew, so text is joined by its place.
func (r *Reply) block(kind BlockKind, index int) *Block {
	for i := len(r.Blocks) - 1; i >= 0; i-- {
		b := r.Blocks[i]
		if b.Kind == kind && (b.index == index || kind == Text && i == len(r.Blocks)-1) {
			return b
		}
	}
	b := &Block{Kind: kind, index: index}
	r.Blocks = append(r.Blocks, b)
	return b
}

func (r *Reply) write(kind BlockKind, index int, text string) {
	if text == "" {
		return
	}
	b := r.block(kind, index)
	b.Text = append(b.Text, text...)
	r.hasOutput = true
	if kind == Text {
		r.fresh += text
	}
}

func (r *Reply) beginTool(index int, id, name, toolType string) {
	b := r.block(ToolUse, index)
	b.ID = cmp.Or(b.ID, id)
	b.Name = cmp.Or(b.Name, name)
	b.Type = cmp.Or(b.Type, toolType)
	r.hasOutput = true
}

func (r *Reply) seal(index int, signature string, redacted []byte) {
	if signature == "" && len(redacted) == 0 {
		return
	}
	b := r.block(Reasoning, index)
	b.Signature += signature
	b.Redacted = append(b.Redacted, redacted...)
	r.hasOutput = true
}

// stop takes a stop reason, if there is one, for the end of the answer.
func (r *Reply) stop(reason string) {
	if reason != "" {
		r.StopReason = reason
		r.ended = true
	}
}

// count keeps the higher where two reports differ, since nobody knows which is charged.
func (r *Reply) count(u ledger.Usage) {
	r.counts.Input = max(r.counts.Input, u.Input)
	r.counts.Output = max(r.counts.Output, u.Output)
	r.counts.CacheRead = max(r.counts.CacheRead, u.CacheRead)
	r.counts.CacheWrite = max(r.counts.CacheWrite, u.CacheWrite)
}

// report takes Bedrock's own counts, which make the usage known if both are there.
func (r *Reply) report(input, output *int64, cacheRead, cacheWrite int64) {
	if input == nil || output == nil || min(*input, *output, cacheRead, cacheWrite) < 0 {
		return
	}
	r.count(ledger.Usage{Input: *input, Output: *output, CacheRead: cacheRead, CacheWrite: cacheWrite})
	r.Usage = &r.counts
}

// additions are what Bedrock adds to any model's JSON.
type additions struct {
	GuardrailAction string `json:"amazon-bedrock-guardrailAction"`
	Metrics         *struct {
		InputTokenCount, OutputTokenCount                   *int64
		CacheReadInputTokenCount, CacheWriteInputTokenCount int64
	} `json:"amazon-bedrock-invocationMetrics"`
}

func (a *additions) tell(r *Reply) {
	r.blocked = r.blocked || a.GuardrailAction == "INTERVENED"
	if m := a.Metrics; m != nil {
		r.report(m.InputTokenCount, m.OutputTokenCount, m.CacheReadInputTokenCount, m.CacheWriteInputTokenCount)
	}
}

// decode reads a model's JSON into a struct that embeds the additions.
func (r *Reply) decode(data []byte, into interface{ tell(*Reply) }) error {
	if err := json.Unmarshal(data, into); err != nil {
		return fmt.Errorf("the reply cannot be read: %w", err)
	}
	into.tell(r)
	return nil
}

// Read reads the reply to an InvokeModel call.
func (d *Dialect) Read(header http.Header, body []byte) *Reply {
	r := &Reply{}
	r.Err = d.whole(r, body)
	if r.Err == nil && r.StopReason == "" {
		r.Err = fmt.Errorf("the reply has no stop reason: %w", ErrNotModelled)
	}
	count := func(name string) *int64 {
		n, err := strconv.ParseInt(header.Get("X-Amzn-Bedrock-"+name+"-Token-Count"), 10, 32)
		if err != nil {
			return nil
		}
		return &n
	}
	none := new(int64)
	output := count("Output")
	if d.Embeds() {
		output = none
	}
	r.report(count("Input"), output, *cmp.Or(count("Cache-Read-Input"), none), *cmp.Or(count("Cache-Write-Input"), none))
	d.nameStop(r)
	return r
}

func (d *Dialect) nameStop(r *Reply) {
	r.StopReason = cmp.Or(d.stops[r.StopReason], r.StopReason)
	if r.blocked {
		r.StopReason = "guardrail_intervened"
	}
}
