package logs

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/private"
)

// Name is the path of a run's logs within the folder, less the suffix.
func Name(folder, run string) string { return path.Join(folder, url.QueryEscape(run)) }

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
		f.err = os.MkdirAll(filepath.Dir(f.path), 0o777)
		if f.err == nil {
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

// Sinks take a run's two logs, in a repeatable order. Any field may be nil.
type Sinks struct {
	Wire   func(*wire.Event)
	Ledger func(*ledger.Event)
	// Close is called when the run is over. Its error is the run's.
	Close func() error
}

// Create streams a run's two logs to dir. There is no ledger unless the subject keeps one.
func Create(dir, name string, terms rules.Terms) Sinks {
	observed := &logFile{path: filepath.Join(dir, name+WireSuffix)}
	kept := &logFile{path: filepath.Join(dir, name+LedgerSuffix)}
	// With its terms, a log can be judged again with no charter.
	header := wire.SavedHeader{
		Format:  wire.Header.Format,
		Version: wire.Header.Version,
		Terms:   json.RawMessage(private.Accounts(private.JSON(terms))),
	}
	// Every failed write shows when the file is closed.
	encoder := json.NewEncoder(observed)
	_ = encoder.Encode(header)

	var account *ledger.Writer
	return Sinks{
		Wire: func(e *wire.Event) {
			_ = encoder.Encode(public(e))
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

// Save writes logs that were kept in memory, as [Create] does.
func Save(dir, name string, terms rules.Terms, observed []wire.Event, account []ledger.Event) error {
	files := Create(dir, name, terms)
	for i := range observed {
		files.Wire(&observed[i])
	}
	for i := range account {
		files.Ledger(&account[i])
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
		e.Answer.Flaw = private.Flaw(e.Answer.Flaw)
	}
	return e
}
