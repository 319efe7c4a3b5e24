package tabular

import (
	"bufio"
	"errors"
	"io"
	"regexp"
)

var (
	jsonStart = regexp.MustCompile(`^\s*(\{\s*["'}]|\[\s*[{\[\]])`)
	// jsonInLine allows one word first, such as a logger's time or level.
	jsonInLine = regexp.MustCompile(`^([^\s,;|]+ )?\s*\{("|$)`)
)

// A splitter cuts JSON text into its objects, whether they stand one to a line,
// are indented over many, or are the items of an array. It holds one at a time.
type splitter struct {
	line, startLine   int
	scanned           int // bytes of the open object already looked at
	depth             int
	inArray, inString bool
}

func (r *Reader) startJSON(text io.Reader) {
	s := &splitter{line: 1}
	objects := bufio.NewScanner(text)
	objects.Buffer(make([]byte, headBytes), 2*MaxRecordBytes)
	objects.Split(s.split)
	r.read = func() error {
		found := objects.Scan()
		r.line = s.startLine
		switch {
		case found:
			return r.json.readRecord(objects.Bytes())
		case objects.Err() != nil:
			return r.Errorf("%w", objects.Err())
		}
		return io.EOF
	}
}

// split is a bufio.SplitFunc.
func (s *splitter) split(data []byte, atEOF bool) (advance int, object []byte, err error) {
	start := 0
	if s.depth == 0 {
		start, err = s.skipToObject(data)
		if err != nil {
			return 0, nil, err
		}
	}
	i := start + s.scanned
	for ; i < len(data); i++ {
		c := data[i]
		if !structural[c] {
			continue
		}
		switch {
		case c == '"':
			s.inString = !s.inString
		case c == '\n' && s.inString:
			return 0, nil, errors.New("a JSON string is not closed on its line: the record may have been cut short")
		case c == '\n':
			s.line++
		case c == '\\':
			i++
		case s.inString:
		case c == '{':
			s.depth++
		default:
			s.depth--
			if s.depth == 0 {
				s.scanned = 0
				return i + 1, data[start : i+1], nil
			}
		}
	}
	s.scanned = i - start
	switch {
	case atEOF && s.depth > 0:
		return 0, nil, errors.New("the JSON record is not closed: it may have been cut short")
	case atEOF && s.inArray:
		return 0, nil, errors.New("the JSON array is not closed: the file may have been cut short")
	}
	return start, nil, nil
}

var structural = [256]bool{'"': true, '\\': true, '\n': true, '{': true, '}': true}

func (s *splitter) skipToObject(data []byte) (int, error) {
	for i, c := range data {
		s.startLine = s.line
		switch {
		case c == '{':
			return i, nil
		case c == '\n':
			s.line++
		case c == ' ', c == '\t', c == ',':
		case c == '[' && !s.inArray, c == ']' && s.inArray:
			s.inArray = !s.inArray
		default:
			return 0, errors.New("want a JSON object for each record: remove comments and other text between them")
		}
	}
	return len(data), nil
}
