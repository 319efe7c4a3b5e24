package logs

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"path/filepath"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Reader reads one run's logs back as streams. After any pass, Err has what went wrong in it.
type Reader struct {
	Terms     rules.Terms
	dir, name string
	hasLedger bool
	errs      [2]error
}

var errEnough = errors.New("enough was read")

// Open reads the terms at the head of a run's wire log.
func Open(dir, name string, hasLedger bool) (*Reader, error) {
	l := &Reader{dir: dir, name: name, hasLedger: hasLedger}
	header, err := l.readWire(func(*wire.Event) bool { return false })
	if err != nil {
		return nil, err
	}
	l.Terms, err = rules.TermsOf(header)
	if err != nil {
		return nil, fmt.Errorf("%s:1: %w", name+WireSuffix, err)
	}
	return l, nil
}

// Err is nil if both logs were whole.
func (l *Reader) Err() error { return errors.Join(l.errs[:]...) }

func (l *Reader) readWire(yield func(*wire.Event) bool) (header wire.SavedHeader, err error) {
	file, err := os.Open(filepath.Join(l.dir, l.name+WireSuffix))
	if err != nil {
		return header, err
	}
	defer func() { _ = file.Close() }()
	ended := false
	header, err = wire.Read(l.name+WireSuffix, file, func(e *wire.Event, _ int) error {
		ended = ended || e.Kind == wire.End
		if !yield(e) {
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
func (l *Reader) Wire() iter.Seq[*wire.Event] {
	return func(yield func(*wire.Event) bool) { _, l.errs[0] = l.readWire(yield) }
}

// Ledger yields the subject's own account, if it kept one.
func (l *Reader) Ledger() iter.Seq[*ledger.Event] {
	return func(yield func(*ledger.Event) bool) {
		if !l.hasLedger {
			return
		}
		file, err := os.Open(filepath.Join(l.dir, l.name+LedgerSuffix))
		l.errs[1] = err
		if err != nil {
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
