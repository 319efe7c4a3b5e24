package tabular

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// headBytes is both the read-ahead and the stretch searched for a header.
const headBytes = 64 << 10

var (
	errLongRecord = fmt.Errorf("no record ends within the limit of %d MiB: look for an unclosed quote or bracket",
		MaxRecordBytes>>20)
	errLargeFile = fmt.Errorf("the text is past the limit of %d GiB: use a shorter period", MaxFileBytes>>30)
	errCutGzip   = errors.New("the gzip data is cut short: copy or download the file again")
)

// source is a file as UTF-8 with LF line ends, held to the limits. Counting
// here, below the parsers, stops them before they buffer an endless record.
type source struct {
	text        io.Reader
	fileBytes   int64
	recordBytes int // read since the last record ended
	afterCR     bool
}

func newSource(src io.Reader) (*source, error) {
	raw := bufio.NewReaderSize(src, headBytes)
	magic, err := raw.Peek(2)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	src = raw
	if string(magic) == "\x1f\x8b" {
		src, err = gzip.NewReader(raw)
		if err != nil {
			return nil, fmt.Errorf("damaged gzip data: %w", err)
		}
	}
	return &source{text: text.Decoded(src)}, nil
}

func (s *source) Read(p []byte) (int, error) {
	switch {
	case s.recordBytes > MaxRecordBytes+headBytes:
		return 0, errLongRecord
	case s.fileBytes > MaxFileBytes:
		return 0, errLargeFile
	}
	n, err := s.text.Read(p)
	s.fileBytes += int64(n)
	s.recordBytes += n
	if errors.Is(err, io.ErrUnexpectedEOF) {
		err = errCutGzip
	}
	return s.unifyLineEnds(p[:n]), err
}

// unifyLineEnds turns CRLF and CR into LF in place, and returns the new length.
func (s *source) unifyLineEnds(p []byte) int {
	n := 0
	for rest := p; len(rest) > 0; {
		if s.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		var line []byte
		line, rest, s.afterCR = bytes.Cut(rest, []byte{'\r'})
		n += copy(p[n:], line)
		if s.afterCR {
			p[n] = '\n'
			n++
		}
	}
	return n
}
