package tabular

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
)

// logProbe is the event with which Bedrock tests its access to a log group.
const logProbe = "Permissions are correctly set for Amazon Bedrock logs."

var (
	// pageStart is strict, since a user's own records have lists called events and results too.
	pageStart = regexp.MustCompile(`^\s*\{\s*(` +
		`"events"\s*:\s*\[\s*(\{\s*"(logStreamName|timestamp|eventId|ingestionTime)"|\]\s*,\s*"searchedLogStreams")|` +
		`"messageType"\s*:\s*"(DATA|CONTROL)_MESSAGE"|` +
		`("queryLanguage"\s*:\s*"\w+"\s*,\s*)?"results"\s*:\s*\[\s*\[\s*\{\s*"field")`)
	// stampedStart is an export to S3, which puts the time before each event.
	stampedStart = regexp.MustCompile(`^\d{4}-\d\d-\d\dT[\d:.]+Z (\{"|` + logProbe + `)`)

	errNoRecord = errors.New("the event is no record")
	errNoPage   = errors.New("the CloudWatch Logs export is cut short or is not valid JSON: export it again")
)

func (r *Reader) startStamped(text io.Reader) {
	lines := bufio.NewScanner(text)
	lines.Buffer(make([]byte, headBytes), 2*MaxRecordBytes)
	r.read = func() error {
		r.line++
		if !lines.Scan() {
			if lines.Err() != nil {
				return r.Errorf("%w", lines.Err())
			}
			return io.EOF
		}
		_, event, _ := bytes.Cut(lines.Bytes(), []byte{' '})
		if len(lines.Bytes()) == 0 || string(event) == logProbe {
			return errNoRecord
		}
		return r.json.readRecord(event)
	}
}

// pages reads the events in CloudWatch Logs' own documents, one at a time: the output of
// filter-log-events, get-log-events and get-query-results, and a subscription's batches.
type pages struct {
	reader  *Reader
	text    *lineCounter
	decoder *json.Decoder

	inPage, inList bool
	page           page
}

// A page is what one document says of its events.
type page struct {
	MessageType, NextToken, Status string
	Statistics                     struct{ RecordsMatched float64 }

	events int
}

func (r *Reader) startPages(text io.Reader) {
	p := &pages{reader: r, text: &lineCounter{text: text}}
	p.decoder = json.NewDecoder(p.text)
	r.read = p.read
}

func (p *pages) read() error {
	event, err := p.next()
	ahead, _ := io.ReadAll(p.decoder.Buffered()) // it is in memory
	p.reader.line = 1 + p.text.lines - bytes.Count(ahead, []byte{'\n'}) - bytes.Count(event, []byte{'\n'})
	switch {
	case errors.Is(err, io.EOF) && !p.inPage:
		return io.EOF
	case err != nil:
		return p.reader.Errorf("%w", p.explain(err))
	case p.page.MessageType == "CONTROL_MESSAGE":
		return errNoRecord
	case event[0] == '[':
		return p.readResult(event)
	}
	return p.reader.json.readRecord(event)
}

// explain hides the decoder's own messages, which may quote a prompt.
func (p *pages) explain(err error) error {
	_, syntax := errors.AsType[*json.SyntaxError](err)
	if syntax || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errNoPage
	}
	return err
}

func (p *pages) next() (event json.RawMessage, err error) {
	for err == nil {
		switch {
		case !p.inPage:
			err = p.openPage()
		case !p.decoder.More():
			err = p.closeBracket()
		case p.inList:
			p.page.events++
			err = p.decoder.Decode(&event)
			return event, err
		default:
			err = p.readMember()
		}
	}
	return nil, err
}

func (p *pages) openPage() error {
	token, err := p.decoder.Token()
	switch {
	case errors.Is(err, io.EOF) && p.page.NextToken != "":
		return errors.New("the export ends with a nextToken, so events are missing: " +
			"export it without --limit, --max-items or --no-paginate")
	case err != nil:
		return err
	case token != json.Delim('{'):
		return errNoPage
	}
	p.inPage = true
	p.page = page{}
	return nil
}

func (p *pages) closeBracket() error {
	_, err := p.decoder.Token()
	if err != nil {
		return err
	}
	if p.inList {
		p.inList = false
		return nil
	}
	p.inPage = false
	switch matched := p.page.Statistics.RecordsMatched; {
	case p.page.Status != "" && p.page.Status != "Complete":
		return fmt.Errorf("the query's status is %s, so results may be missing: get them once it is Complete",
			quote(p.page.Status))
	case matched > float64(p.page.events):
		return fmt.Errorf("the query matched %.0f records and returned %d: raise its limit, or use a shorter period",
			matched, p.page.events)
	}
	return nil
}

func (p *pages) readMember() error {
	name, err := p.decoder.Token()
	if err != nil {
		return err
	}
	var value any = new(json.RawMessage)
	switch name {
	case "events", "logEvents", "results":
		return p.openList()
	case "messageType":
		value = &p.page.MessageType
	case "nextToken", "NextToken":
		value = &p.page.NextToken
	case "status":
		value = &p.page.Status
	case "statistics":
		value = &p.page.Statistics
	}
	return p.decoder.Decode(value)
}

func (p *pages) openList() error {
	token, err := p.decoder.Token()
	if err == nil && token != json.Delim('[') {
		return errNoPage
	}
	p.inList = true
	return err
}

// readResult reads a row of Logs Insights, which is a list of names and values.
func (p *pages) readResult(row []byte) error {
	var pairs []struct{ Field, Value string }
	err := json.Unmarshal(row, &pairs)
	if err != nil {
		return p.reader.Errorf("%w", errNoPage)
	}
	fields := map[string]string{}
	for _, pair := range pairs {
		fields[pair.Field] = pair.Value
	}
	record, _ := json.Marshal(fields) // strings cannot fail
	return p.reader.json.readRecord(record)
}

type lineCounter struct {
	text  io.Reader
	lines int
}

func (c *lineCounter) Read(p []byte) (int, error) {
	n, err := c.text.Read(p)
	c.lines += bytes.Count(p[:n], []byte{'\n'})
	return n, err
}
