package ledger

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"sync"
)

const (
	format  = "cutoff-ledger"
	version = 1
	// maxLine is far above the longest event, whose only free text is a task ID.
	maxLine = 64 << 10
)

// header is a ledger's first line. It may recur, so that files can be concatenated.
type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

// Writer is a [Sink] that writes JSON Lines, with one Write for each event.
// After a failed write it fails for good, so that a torn line stays the last.
type Writer struct {
	mu      sync.Mutex
	encoder *json.Encoder
	err     error
}

// NewWriter starts a ledger on w.
func NewWriter(w io.Writer) *Writer {
	encoder := json.NewEncoder(w)
	return &Writer{encoder: encoder, err: encoder.Encode(header{format, version})}
}

// Append implements [Sink].
func (w *Writer) Append(e Event) error {
	e.Time = e.Time.UTC()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.err == nil {
		w.err = w.encoder.Encode(&e)
	}
	return w.err
}

// Read calls visit for each event in r. A torn last line is dropped and
// reported as torn. Any other damage is an error that gives name and the line.
func Read(name string, r io.Reader, visit func(*Event) error) (torn bool, err error) {
	lines := bufio.NewReaderSize(r, maxLine)
	for number := 1; ; number++ {
		line, err := lines.ReadSlice('\n')
		last := errors.Is(err, io.EOF)
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			return false, fmt.Errorf("%s:%d: the line is longer than %d bytes", name, number, maxLine)
		case err != nil && !last:
			return false, fmt.Errorf("%s:%d: %w", name, number, err)
		case number > 1 && len(bytes.TrimSpace(line)) == 0:
		case number > 1 && last && !json.Valid(line):
			return true, nil
		default:
			if err := readLine(line, number == 1, visit); err != nil {
				return false, fmt.Errorf("%s:%d: %w", name, number, err)
			}
		}
		if last {
			return false, nil
		}
	}
}

func readLine(line []byte, first bool, visit func(*Event) error) error {
	var row struct {
		header
		Event
	}
	err := json.Unmarshal(line, &row)
	switch {
	case first && row.Format != format:
		return fmt.Errorf("not a ledger: the first line must name the format %q", format)
	case err != nil:
		return fmt.Errorf("damaged event: %w", err)
	case row.Format == format && row.Version != version:
		return fmt.Errorf("ledger version %d is unknown; this build reads version %d", row.Version, version)
	case row.Format == format:
		return nil
	case !row.complete():
		return fmt.Errorf("damaged event: kind %q is unknown or lacks its fields", row.Kind)
	}
	return visit(&row.Event)
}

func (e *Event) complete() bool {
	if e.Time.IsZero() {
		return false
	}
	switch e.Kind {
	case Open:
		return e.Terms != nil
	case Stop, Resume, Close:
		return true
	case Intake, Start, Retry, Answer:
		return e.Task != ""
	case Abandon, Validate, Release:
		return e.Task != "" && e.Attempt > 0
	case Dispatch:
		return e.Task != "" && e.Attempt > 0 && e.Request != nil
	case Reply:
		return e.Task != "" && e.Attempt > 0 && e.Response != nil
	}
	return false
}
