package bedrock

import (
	"bytes"
	"math"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Some lengths of a part of an answer: the least that is looked for, and the least that is
// unlikely to be in a prompt by chance.
const (
	shortestPart = 3
	tellingPart  = 16
)

// quotable is an answer that has no marker, and so is known in a later request only by its text.
type quotable struct {
	whole []byte
	parts [][]byte
	// size is the bytes of all the parts.
	size int
}

// quotes counts how many replies' worth of such an answer a request holds.
type quotes struct {
	// sure is what can only be from a reply, and possible what might also be the application's own words.
	sure, possible float64
}

func newQuotable(a Answer) (q quotable) {
	if len(a.Marks) > 0 {
		return q
	}
	q.whole = []byte(a.Text)
	for _, span := range partsOf(a.Text) {
		if span[1]-span[0] >= shortestPart && len(q.parts) < mostChanges {
			q.parts = append(q.parts, []byte(a.Text[span[0]:span[1]]))
			q.size += span[1] - span[0]
		}
	}
	if q.size == 0 && a.Text != "" {
		return quotable{q.whole, [][]byte{q.whole}, len(q.whole)}
	}
	return q
}

// find adds what a text holds of the answer. ofModel is set for the model's own turn.
func (q *quotable) find(text []byte, ofModel bool, found *quotes) {
	var all, sure float64
	for _, part := range q.parts {
		share := float64(bytes.Count(text, part)*len(part)) / float64(q.size)
		all += share
		if ofModel || len(part) >= tellingPart {
			sure += share
		}
	}
	if all > sure && len(q.whole) >= tellingPart {
		sure = max(sure, float64(bytes.Count(text, q.whole)))
	}
	found.sure += sure
	found.possible += max(all-sure, 0)
}

// quoted is the tokens of the earlier replies in a request, beyond their text. Another task's
// reply is taken to be as long as this one's.
func (b *Bedrock) quoted(c *incoming, t *task) int64 {
	replies := c.quotes.sure
	output := min(t.size.Output, c.MaxTokens)
	if t.replied != nil {
		replies += max(c.quotes.possible-t.ownWords, 0)
		output = t.replied.Output
	} else {
		t.ownWords = c.quotes.possible
	}
	unwritten := max(output-int64(len(b.config.Answer.Text)/wire.BytesPerToken), 0)
	return int64(math.Round(replies * float64(unwritten)))
}
