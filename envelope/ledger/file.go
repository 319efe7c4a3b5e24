package ledger

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"
)

const (
	// maxLine is far above the longest event, whose only free text is a task ID.
	maxLine = 64 << 10

	// Each event ends with the CRC-32C of all its Writer's events so far, each taken
	// up to sumKey. A line that is changed, lost, repeated or moved thus shows.
	sumKey    = `,"sum":"`
	sumLength = len(sumKey) + len(`01234567"}`)
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func appendSum(b []byte, sum uint32) []byte {
	var raw [4]byte
	binary.BigEndian.PutUint32(raw[:], sum)
	return append(hex.AppendEncode(append(b, sumKey...), raw[:]), `"}`...)
}

// cutSum splits a line before its checksum. A torn line has none.
func cutSum(line []byte) (event, sum []byte, whole bool) {
	at := len(line) - sumLength
	if at < 0 || string(line[at:at+len(sumKey)]) != sumKey || line[len(line)-1] != '}' {
		return nil, nil, false
	}
	return line[:at], line[at:], true
}

// Writer is a [Sink] that writes JSON Lines, with one Write for each event.
// After a failed write it fails for good, so that a torn line stays the last.
// It serves one envelope and its successors, and nothing else may write to its destination.
type Writer struct {
	mu   sync.Mutex
	out  io.Writer
	line []byte
	at   position
	err  error
}

// NewWriter starts a ledger on w. To keep one in a file, see [OpenFile].
func NewWriter(w io.Writer) *Writer {
	_, err := io.WriteString(w, header+"\n")
	return &Writer{out: w, err: err}
}

// Append implements [Sink]. It refuses an event that could not be read back.
// A Start is written without its Terms if they are those of the latest Open.
func (w *Writer) Append(e Event) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.append(&e)
}

// append needs w.mu.
func (w *Writer) append(e *Event) error {
	if !e.complete() {
		return fmt.Errorf("an event of kind %q is unknown or lacks its fields", e.Kind)
	}
	if w.err != nil {
		return w.err
	}
	at := &w.at
	if e.Kind == Start && e.Terms != nil && at.Terms != nil && *e.Terms == *at.Terms {
		e.Terms = nil
	}
	line := appendEvent(w.line[:0], e)
	if len(line)+sumLength+len("\r\n") > maxLine {
		return fmt.Errorf("the event is longer than %d bytes", maxLine)
	}
	at.Events++
	at.Sum = crc32.Update(at.Sum, castagnoli, line)
	w.line = append(appendSum(line, at.Sum), '\n')
	if at.Events == 1 {
		at.Writer = writerID(w.line)
	}
	if e.Kind == Open {
		at.Terms = new(*e.Terms)
	}
	_, w.err = w.out.Write(w.line)
	return w.err
}

// Read calls visit for each event in r, in the file's order. A torn last line is
// dropped and reported as torn. Any other damage is an error that gives name and
// the line. A file that was truncated repeats the latest events of the one before it.
// To rebuild tasks, see [Replay].
func Read(name string, r io.Reader, visit func(*Event) error) (torn bool, err error) {
	events := &reader{name: name, lines: bufio.NewReaderSize(r, maxLine)}
	for {
		e := new(Event)
		if found, err := events.next(e); !found {
			return events.torn, err
		}
		if err := visit(e); err != nil {
			return false, events.fault(err)
		}
	}
}

type reader struct {
	name  string
	lines *bufio.Reader
	line  int
	// events and sum count from the Writer's start.
	events      int64
	sum         uint32
	begun, torn bool
	decoder     decoder
}

func (r *reader) fault(err error) error { return fmt.Errorf("%s:%d: %w", r.name, r.line, err) }

func (r *reader) next(e *Event) (found bool, err error) {
	for {
		line, err := r.lines.ReadSlice('\n')
		r.line++
		last := err != nil && errors.Is(err, io.EOF)
		switch {
		case err == nil || last:
		case !errors.Is(err, bufio.ErrBufferFull):
			return false, r.fault(err)
		case r.begun:
			return false, r.fault(fmt.Errorf("the line is longer than %d bytes", maxLine))
		}
		line = bytes.TrimSpace(line)
		event, sum, whole := cutSum(line)
		switch {
		case r.begun && whole && !bytes.HasPrefix(line, []byte(HeaderPrefix)):
			return r.check(event, sum, e)
		case r.begun && len(line) == 0:
		case last && isTorn(line, r.begun):
			r.torn = true
		default:
			from, version, err := parseHeader(line, r.begun)
			if err != nil {
				return false, r.fault(err)
			}
			r.begun = true
			r.events = from.Events
			r.sum = from.Sum
			r.decoder.version = version
		}
		if last {
			return false, nil
		}
	}
}

// isTorn judges a last line that has no line end. Before any header it must be
// the start of one, so that another kind of file is never taken for a torn ledger.
func isTorn(line []byte, begun bool) bool {
	if !begun {
		return isTornHeader(line)
	}
	_, _, whole := cutSum(line)
	// A whole event with more after it has lost its line end, which no crash does.
	joined := bytes.Contains(line[:max(len(line)-sumLength, 0)], []byte(sumKey)) && line[len(line)-1] != 0
	return !whole && !joined && !json.Valid(line)
}

func (r *reader) check(event, sum []byte, e *Event) (bool, error) {
	r.events++
	r.sum = crc32.Update(r.sum, castagnoli, event)
	var want [sumLength]byte
	switch {
	case !bytes.Equal(sum, appendSum(want[:0], r.sum)):
		return false, r.fault(errors.New("damaged event: the checksum is wrong, so this line was changed, " +
			"or the line before it is missing"))
	case !r.decoder.decode(event, e) || !e.complete():
		return false, r.fault(fmt.Errorf("damaged event: its kind or fields are not those of version %d",
			r.decoder.version))
	}
	return true, nil
}

func (e *Event) complete() bool {
	// RFC 3339 spells the years 1 to 9999.
	const earliest, latest = -62135596800, 253402300799
	if second := e.Time.Unix(); second <= earliest || second > latest {
		return false
	}
	switch e.Kind {
	case Open:
		return e.Terms != nil
	case Stop, Resume, Close:
		return true
	case Intake, Start, Retry, Answer:
		return e.Task != ""
	case Unsent, Emit, Abandon, Validate, Release, Withheld:
		return e.Task != "" && e.Attempt > 0
	case Dispatch:
		return e.Task != "" && e.Attempt > 0 && e.Request != nil
	case Reply:
		return e.Task != "" && e.Attempt > 0 && e.Response != nil
	}
	return false
}
