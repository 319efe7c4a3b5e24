package tabular

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/valyala/fastjson"
)

// CloudWatch Logs nests each record in a message: Logs Insights under the first
// name, and log events under the second, which users' own files have too.
const (
	insightsMessage = "@message"
	eventMessage    = "message"
)

// replyBody is where an invocation log has the reply.
const replyBody = "outputBodyJson"

// maxCommas stands in for a limit on a record's values, each of which takes the
// parser some hundred times the two bytes that it needs in the file.
const maxCommas = 250_000

var errDenseRecord = fmt.Errorf("the record is past the limit of %d commas: "+
	"keep one request to a record, and drop long lists", maxCommas)

// maxCachedKeys bounds the memory spent on a file whose keys never repeat.
const maxCachedKeys = 4096

// jsonFields finds a Reader's fields in JSON objects.
type jsonFields struct {
	matcher
	reader          *Reader
	record, message fastjson.Parser
	root            key
	cachedKeys      int
	contest         contest
	scratch         []byte
	listed          bool // the names of a nested record are among the Reader's
}

// A key remembers what a path in the records matched, so that it is folded once.
type key struct {
	path         string
	matches      []match
	leadsToField bool
	watched      bool
	children     map[string]*key
}

func newJSONFields(r *Reader) *jsonFields {
	return &jsonFields{matcher: newMatcher(r.spec.Fields), reader: r, contest: newContest(r.spec.Fields)}
}

func (j *jsonFields) child(parent *key, name []byte) *key {
	if k := parent.children[string(name)]; k != nil {
		return k
	}
	path := strings.TrimPrefix(parent.path+"."+string(name), ".")
	k := &key{path: path, matches: j.matches(path), leadsToField: j.leadsToField(path)}
	k.watched = len(k.matches) == 0 && j.reader.watches(path)
	for _, m := range k.matches {
		j.reader.use(m.field)
	}
	if j.cachedKeys < maxCachedKeys && len(path) < 256 {
		if parent.children == nil {
			parent.children = map[string]*key{}
		}
		parent.children[string(name)] = k
		j.cachedKeys++
	}
	return k
}

func (j *jsonFields) readRecord(text []byte) error {
	r := j.reader
	if len(text) > maxCommas && bytes.Count(text, []byte{','}) > maxCommas {
		return r.Errorf("%w", errDenseRecord)
	}
	record, err := j.record.ParseBytes(text)
	if err != nil {
		// The parser's own message quotes the record, prompt and all.
		return r.Errorf("the record is not valid JSON, or is nested more than %d deep: "+
			"check its quotes, commas and brackets", fastjson.MaxDepth)
	}
	if r.names == nil {
		r.names = appendNames([]string{}, "", record)
	}
	if err := j.readObject(record); err != nil {
		return err
	}
	message := record.Get(insightsMessage)
	if message == nil && r.lacksRequired(r.cells) {
		message = record.Get(eventMessage)
	}
	switch {
	case message == nil:
		return nil
	case message.Type() == fastjson.TypeObject:
		return j.readObject(message)
	}
	return j.readMessage(string(message.GetStringBytes()))
}

// readMessage lays the fields of a record nested as text over those around it.
func (j *jsonFields) readMessage(text string) error {
	if text == logProbe {
		return errNoRecord
	}
	if !strings.HasPrefix(strings.TrimSpace(text), "{") {
		return nil
	}
	if strings.Count(text, ",") > maxCommas {
		return j.reader.Errorf("%w", errDenseRecord)
	}
	record, err := j.message.Parse(text)
	if err != nil {
		return j.reader.Errorf("the nested message is not valid JSON: the export may have cut it short, " +
			"so export the wanted fields as columns")
	}
	if !j.listed {
		j.reader.names = appendNames(j.reader.names, "", record)
		j.listed = true
	}
	return j.readObject(record)
}

func (j *jsonFields) readObject(object *fastjson.Value) error {
	j.visit(&j.root, object)
	return j.takeBest()
}

// readCell adds the fields of an object that a CSV cell holds to those of its row.
func (j *jsonFields) readCell(k *key, text string) error {
	for _, i := range j.reader.used {
		if j.reader.cells[i].text != "" {
			j.contest.best[i] = j.reader.cells[i]
		}
	}
	j.visitText(k, []byte(text))
	return j.takeBest()
}

func (j *jsonFields) takeBest() error {
	for _, i := range j.reader.used {
		best := &j.contest.best[i]
		if j.contest.rivals[i] != "" {
			return j.reader.refuseTie(i, best.column, j.contest.rivals[i])
		}
		if best.rank != unmatched {
			j.reader.cells[i] = *best
			*best = cell{}
		}
	}
	return nil
}

func (j *jsonFields) visit(parent *key, object *fastjson.Value) {
	object.GetObject().Visit(func(name []byte, value *fastjson.Value) {
		k := j.child(parent, name)
		if k.leadsToField && value.Type() == fastjson.TypeObject {
			j.visit(k, value)
			return
		}
		if k.leadsToField && string(name) == replyBody {
			j.visitBody(k, value)
			return
		}
		if len(k.matches) == 0 {
			j.visitUnread(k, value)
			return
		}
		for _, m := range k.matches {
			c := cell{column: k.path, rank: m.rank}
			switch value.Type() {
			case fastjson.TypeNull:
			case fastjson.TypeString:
				c.text = strings.TrimSpace(string(value.GetStringBytes()))
			case fastjson.TypeArray:
				c.text = "[...]"
			case fastjson.TypeObject:
				c.text = "{...}"
			case fastjson.TypeNumber, fastjson.TypeTrue, fastjson.TypeFalse:
				j.scratch = value.MarshalTo(j.scratch[:0])
				c.text = string(j.scratch)
				c.number = true
			}
			j.contest.enter(m.field, c)
		}
	})
}

func (j *jsonFields) visitUnread(k *key, value *fastjson.Value) {
	text := value.GetStringBytes()
	switch {
	case k.leadsToField && bytes.HasPrefix(text, []byte{'{'}):
		j.visitText(k, text)
	case k.watched && value.Type() == fastjson.TypeNumber:
		j.reader.strays = append(j.reader.strays, Stray{k.path, value.String()})
	case k.watched:
		j.reader.strays = append(j.reader.strays, Stray{k.path, string(text)})
	}
}

// visitBody reads a reply, which a log may hold as text, or as the chunks of a stream.
func (j *jsonFields) visitBody(k *key, body *fastjson.Value) {
	if body.Type() == fastjson.TypeString {
		j.visitText(k, body.GetStringBytes())
		return
	}
	j.visit(k, body)
	for _, chunk := range body.GetArray() {
		j.visit(k, chunk)
	}
}

// visitText reads JSON that is held as text.
func (j *jsonFields) visitText(k *key, text []byte) {
	if k.leadsToField && bytes.Count(text, []byte{','}) <= maxCommas {
		value, err := new(fastjson.Parser).ParseBytes(text)
		if err == nil {
			j.visitBody(k, value)
			return
		}
	}
	j.reader.findStrays(k.path, string(text))
}

// appendNames lists an object's paths, two levels deep: far enough to show
// where token counts are, and short of the keys inside a prompt.
func appendNames(names []string, prefix string, object *fastjson.Value) []string {
	object.GetObject().Visit(func(name []byte, value *fastjson.Value) {
		if prefix == "" && value.Type() == fastjson.TypeObject {
			names = appendNames(names, string(name)+".", value)
		} else {
			names = append(names, prefix+string(name))
		}
	})
	return names
}
