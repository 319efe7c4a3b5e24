package evidence

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/load"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/rules"
	"github.com/cutoff/cutoff/runner/internal/script"
	"github.com/cutoff/cutoff/runner/internal/wire"
)

// LogName is the path of a run's logs within the folder, less the suffix.
func LogName(folder, run string) string { return path.Join(folder, url.QueryEscape(run)) }

// ErrUnwritten is in the error for a log that could not be stored, which says nothing of the subject.
var ErrUnwritten = errors.New("a log could not be written")

// logFile is created at its first write, and keeps its first error.
type logFile struct {
	path   string
	file   *os.File
	buffer *bufio.Writer
	err    error
}

func (f *logFile) Write(p []byte) (int, error) {
	if f.file == nil && f.err == nil {
		if f.err = os.MkdirAll(filepath.Dir(f.path), 0o777); f.err == nil {
			f.file, f.err = os.Create(f.path)
			f.buffer = bufio.NewWriterSize(f.file, 64<<10)
		}
	}
	if f.err != nil {
		return 0, f.err
	}
	return f.buffer.Write(p)
}

func (f *logFile) close() error {
	if f.file == nil {
		return f.err
	}
	return cmp.Or(f.err, f.buffer.Flush(), f.file.Close())
}

// OpenLogs streams a run's two logs to dir. There is no ledger unless the subject keeps one.
func OpenLogs(dir, name string, terms rules.Terms) load.Logs {
	observed, kept := &logFile{path: filepath.Join(dir, name+WireSuffix)}, &logFile{path: filepath.Join(dir, name+LedgerSuffix)}
	// With its terms, a log can be judged again with no charter.
	header := wire.SavedHeader{Format: wire.Header.Format, Version: wire.Header.Version, Terms: json.RawMessage(private.Accounts(private.JSON(terms)))}
	// Every failed write shows when the file is closed.
	_ = json.NewEncoder(observed).Encode(header)

	var line []byte
	var account *ledger.Writer
	return load.Logs{
		Wire: func(e *wire.Event) {
			line = append(public(e).AppendJSON(line[:0]), '\n')
			_, _ = observed.Write(line)
		},
		Ledger: func(e *ledger.Event) {
			if account == nil {
				account = ledger.NewWriter(kept)
			}
			if err := account.Append(*e); err != nil {
				kept.err = err
			}
		},
		Close: func() error {
			err := cmp.Or(observed.close(), kept.close())
			if err != nil {
				return fmt.Errorf("%w: %w", ErrUnwritten, err)
			}
			return nil
		},
	}
}

// SaveLogs writes the logs of a script's run, as [OpenLogs] does.
func SaveLogs(dir, name string, logs *script.Logs) error {
	files := OpenLogs(dir, name, logs.Terms)
	for i := range logs.Wire {
		files.Wire(&logs.Wire[i])
	}
	for i := range logs.Ledger {
		files.Ledger(&logs.Ledger[i])
	}
	return files.Close()
}

// public gives an event with no account and no word of an answer.
func public(e *wire.Event) *wire.Event {
	if e.Request != nil {
		if model := private.Accounts(e.Request.Model); model != e.Request.Model {
			e = new(*e)
			e.Request = new(*e.Request)
			e.Request.Model = model
		}
	}
	if e.Answer != nil && e.Answer.Flaw != "" {
		e = new(*e)
		e.Answer = new(*e.Answer)
		e.Answer.Flaw = maskFlaw(e.Answer.Flaw)
	}
	return e
}

// Logs reads one run's logs back as streams. After any pass, Err has what went wrong in it.
type Logs struct {
	Terms     rules.Terms
	dir, name string
	hasLedger bool
	errs      [2]error
}

var errEnough = errors.New("enough was read")

// ReadLogs reads the terms at the head of a run's wire log.
func ReadLogs(dir, name string, hasLedger bool) (*Logs, error) {
	l := &Logs{dir: dir, name: name, hasLedger: hasLedger}
	header, err := l.readWire(func(*wire.Event) bool { return false })
	if err == nil && (json.Unmarshal(header.Terms, &l.Terms) != nil || len(l.Terms.Routes) == 0) {
		err = fmt.Errorf("%s:1: the log does not hold its terms", name+WireSuffix)
	}
	return l, err
}

// Err is nil if both logs were whole.
func (l *Logs) Err() error { return errors.Join(l.errs[:]...) }

func (l *Logs) readWire(yield func(*wire.Event) bool) (header wire.SavedHeader, err error) {
	file, err := os.Open(filepath.Join(l.dir, l.name+WireSuffix))
	if err != nil {
		return header, err
	}
	defer func() { _ = file.Close() }()
	ended := false
	header, err = wire.Read(l.name+WireSuffix, file, func(e *wire.Event, _ int) error {
		if ended = ended || e.Kind == wire.End; !yield(e) {
			return errEnough
		}
		return nil
	})
	if errors.Is(err, errEnough) {
		return header, nil
	} else if err == nil && !ended {
		err = fmt.Errorf("%s stops before the end of its run", l.name+WireSuffix)
	}
	return header, err
}

// Wire yields what the inert Bedrock saw.
func (l *Logs) Wire() iter.Seq[*wire.Event] {
	return func(yield func(*wire.Event) bool) { _, l.errs[0] = l.readWire(yield) }
}

// Ledger yields the subject's own account, if it kept one.
func (l *Logs) Ledger() iter.Seq[*ledger.Event] {
	return func(yield func(*ledger.Event) bool) {
		if !l.hasLedger {
			return
		}
		file, err := os.Open(filepath.Join(l.dir, l.name+LedgerSuffix))
		if l.errs[1] = err; err != nil {
			return
		}
		defer func() { _ = file.Close() }()
		torn, err := ledger.Read(l.name+LedgerSuffix, file, func(e *ledger.Event) error {
			if !yield(e) {
				return errEnough
			}
			return nil
		})
		if torn {
			l.errs[1] = fmt.Errorf("%s is cut short", l.name+LedgerSuffix)
		} else if !errors.Is(err, errEnough) {
			l.errs[1] = err
		}
	}
}
