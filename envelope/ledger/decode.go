package ledger

import (
	"bytes"
	"encoding/json"
	"math"
	"time"
)

// decoder reads an event in the one spelling that appendEvent writes, which is
// the only one that a line with a sound checksum has. Anything else is damage.
type decoder struct {
	rest []byte
	bad  bool
	// version is that of the latest header.
	version int
	// recent spares an allocation for each word that recurs.
	recent [256]string
}

// decode takes an event without its closing brace.
func (d *decoder) decode(line []byte, e *Event) (ok bool) {
	d.rest = line
	d.bad = false
	*e = Event{Kind: Kind(d.text(`{"kind":`))}
	if d.take(`,"time":`) && e.Time.UnmarshalText(d.quoted()) != nil {
		return false
	}
	e.Task = d.text(`,"task":`)
	e.Elapsed = time.Duration(d.number(`,"elapsedNs":`))
	e.Call = int(d.count(`,"call":`))
	e.Attempt = int(d.count(`,"attempt":`))
	e.Layer = Layer(d.text(`,"layer":`))
	e.Wait = time.Duration(d.number(`,"waitNs":`))
	e.Reason = Reason(d.text(`,"reason":`))
	e.Disposition = Disposition(d.text(`,"disposition":`))
	if d.take(`,"terms":`) {
		terms := json.NewDecoder(bytes.NewReader(d.rest))
		terms.DisallowUnknownFields()
		if terms.Decode(&e.Terms) != nil {
			return false
		}
		d.rest = d.rest[terms.InputOffset():]
	}
	if d.take(`,"request":`) {
		e.Request = d.request(e)
	}
	if d.take(`,"response":{`) {
		e.Response = d.response()
	}
	return !d.bad && len(d.rest) == 0
}

func (d *decoder) request(e *Event) *Request {
	r := &Request{Revision: d.text(`{"revision":`)}
	if d.version == 1 {
		r.Route = MainRoute
		if d.take(`,"fallback":true`) {
			r.Route = FallbackRoute
		}
		e.Call = int(d.count(`,"call":`))
	} else {
		r.Route = d.text(`,"route":`)
	}
	r.MaxTokens = d.count(`,"maxTokens":`)
	r.InputTokens = d.number(`,"inputTokens":`)
	r.InputSource = InputSource(d.text(`,"inputSource":`))
	r.Reserved = d.number(`,"reserved":`)
	d.need("}")
	return r
}

func (d *decoder) response() *Response {
	// Any of these may come first, so each takes the comma after it.
	r := &Response{Status: int(d.count(`"status":`))}
	d.take(",")
	r.Error = d.text(`"error":`)
	d.take(",")
	r.RequestID = d.text(`"requestId":`)
	d.take(",")
	r.RetryAfter = time.Duration(d.number(`"retryAfterNs":`))
	d.take(",")
	r.StopReason = d.text(`"stopReason":`)
	d.take(",")
	r.FirstToken = time.Duration(d.number(`"firstTokenNs":`))
	d.take(",")
	r.LongestGap = time.Duration(d.number(`"longestGapNs":`))
	d.take(",")
	d.need(`"usage":`)
	if !d.take("null") {
		r.Usage = &Usage{
			Input: d.number(`{"input":`), Output: d.number(`,"output":`),
			CacheRead: d.number(`,"cacheRead":`), CacheWrite: d.number(`,"cacheWrite":`), Units: d.number(`,"units":`),
		}
		d.need("}")
	}
	r.Late = d.take(`,"late":true`)
	r.Final = d.take(`,"final":true`)
	d.need("}")
	return r
}

func (d *decoder) take(text string) bool {
	if len(d.rest) < len(text) || string(d.rest[:len(text)]) != text {
		return false
	}
	d.rest = d.rest[len(text):]
	return true
}

func (d *decoder) need(text string) { d.bad = !d.take(text) || d.bad }

// number is 0 if key does not come next.
func (d *decoder) number(key string) int64 {
	if !d.take(key) {
		return 0
	}
	negative := d.take("-")
	var n uint64
	digits := 0
	for ; digits < len(d.rest) && d.rest[digits]-'0' <= 9; digits++ {
		n = n*10 + uint64(d.rest[digits]-'0')
	}
	d.rest = d.rest[digits:]
	d.bad = d.bad || digits == 0 || digits > 19 || n > math.MaxInt64
	if negative {
		return -int64(n)
	}
	return int64(n)
}

func (d *decoder) count(key string) int32 {
	n := d.number(key)
	d.bad = d.bad || n != int64(int32(n))
	return int32(n)
}

// text is empty if key does not come next.
func (d *decoder) text(key string) string {
	if !d.take(key) {
		return ""
	}
	text := d.quoted()
	if len(text) == 0 {
		return ""
	}
	slot := &d.recent[byte(len(text))*31+text[0]*7+text[len(text)-1]]
	if *slot != string(text) {
		*slot = string(text)
	}
	return *slot
}

func (d *decoder) quoted() []byte {
	if len(d.rest) == 0 || d.rest[0] != '"' {
		d.bad = true
		return nil
	}
	end := 1
	for end < len(d.rest) && plain[d.rest[end]] {
		end++
	}
	if end < len(d.rest) && d.rest[end] == '"' {
		text := d.rest[1:end]
		d.rest = d.rest[end+1:]
		return text
	}
	var text string
	escaped := json.NewDecoder(bytes.NewReader(d.rest))
	d.bad = escaped.Decode(&text) != nil || d.bad
	d.rest = d.rest[escaped.InputOffset():]
	return []byte(text)
}
