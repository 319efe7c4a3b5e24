// Package logs writes, finds and reads the ledgers and wire logs of runs.
package logs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// The suffixes of the two logs of a run.
const (
	LedgerSuffix = ".ledger.jsonl"
	WireSuffix   = ".wire.jsonl"
)

const (
	// Workers names the one run of all ledgers that no test wrote.
	Workers = "workers"
)

// Run is a set of logs that share their tasks.
type Run struct {
	Name    string
	Ledgers []string
	// Wire is empty if the run has no wire log.
	Wire string
	// Simulated is set if the inert Bedrock is known to have answered.
	Simulated bool
}

// Find takes a file, or a folder and all below it. A test's ledger is a run with
// its wire log, and all other ledgers are one run, whatever their names. Skipped
// has a note for each of the files that are named like logs but are neither kind.
func Find(path string) (runs []Run, skipped []string, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, nil, err
	}
	root := filepath.Dir(path)
	files := []string{path}
	if info.IsDir() {
		root = path
		files, err = list(root)
		if err != nil {
			return nil, nil, err
		}
	}

	workers := Run{Name: Workers}
	for _, file := range files {
		head, err := readHead(file)
		if err != nil {
			return nil, nil, err
		}
		switch base := strings.TrimSuffix(strings.TrimSuffix(file, LedgerSuffix), WireSuffix); {
		case strings.HasSuffix(file, WireSuffix) || bytes.HasPrefix(head, []byte(`{"format":"`+wire.Header.Format+`"`)):
			if !info.IsDir() || !exists(base+LedgerSuffix) {
				runs = append(runs, Run{Name: name(root, base), Wire: file, Simulated: true})
			}
		case strings.HasSuffix(file, LedgerSuffix) && exists(base+WireSuffix):
			runs = append(runs, Run{name(root, base), []string{file}, base + WireSuffix, true})
		case isLedger(head) && (bytes.Contains(head, []byte(virtualStart)) || bytes.Contains(head, []byte(rehearsed))):
			runs = append(runs, Run{Name: name(root, base), Ledgers: []string{file}, Simulated: true})
		case isLedger(head) || strings.HasSuffix(file, LedgerSuffix) || !info.IsDir():
			workers.Ledgers = append(workers.Ledgers, file)
		case strings.Contains(filepath.Base(file), ".jsonl"):
			skipped = append(skipped,
				fmt.Sprintf("%q was not read: it is not an uncompressed ledger or wire log", file))
		}
	}
	if workers.Ledgers != nil {
		runs = append(runs, workers)
	}
	if runs == nil {
		return nil, nil, fmt.Errorf("%s holds no uncompressed ledger or wire log", path)
	}
	return runs, skipped, nil
}

// virtualStart opens the ledger of a run on the virtual clock.
const virtualStart = `{"kind":"open","time":"2000-01-01T00:00:00Z"`

// rehearsed is in the terms of a live exercise that ran against another endpoint than AWS's.
const rehearsed = `"revision":"rehearsal-`

// list follows links to files, but lists each file once.
func list(root string) (files []string, err error) {
	seen := map[string]bool{}
	err = fs.WalkDir(os.DirFS(root), ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return fmt.Errorf("%s: %w", root, err)
		}
		path := filepath.Join(root, name)
		if target, err := filepath.EvalSymlinks(path); err == nil && exists(target) && !seen[target] {
			files = append(files, path)
			seen[target] = true
		}
		return nil
	})
	return files, err
}

func exists(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular()
}

func name(root, base string) string {
	relative, _ := filepath.Rel(root, base) // base is below root
	if plain, err := url.QueryUnescape(relative); err == nil {
		relative = plain
	}
	return filepath.ToSlash(relative)
}

func readHead(path string) ([]byte, error) {
	head, err := text.ReadFile(path, 512)
	if errors.Is(err, text.ErrNotRegular) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return head, err
}

// isLedger reports whether a file that starts with head is a ledger.
func isLedger(head []byte) bool {
	return bytes.HasPrefix(head, []byte(ledger.HeaderPrefix))
}

// HoldsLedger reports whether path is a ledger, or a folder that may have some.
func HoldsLedger(path string) bool {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return true
	}
	head, _ := readHead(path)
	return isLedger(head)
}

// FindOne is [Find] for one run that has a ledger: the named one, or the only one.
func FindOne(path, name string) (run Run, skipped []string, err error) {
	runs, skipped, err := Find(path)
	if err == nil {
		runs, err = Pick(runs, name)
	}
	if err != nil {
		return Run{}, nil, err
	}
	runs = slices.DeleteFunc(runs, func(r Run) bool { return r.Ledgers == nil })
	switch len(runs) {
	case 0:
		return Run{}, nil, fmt.Errorf("%s has a wire log but no ledger", path)
	case 1:
		return runs[0], skipped, nil
	}
	return Run{}, nil, fmt.Errorf("%s holds several runs; --run picks one of %s", path, names(runs))
}

// Pick returns the named run, or all if name is empty.
func Pick(runs []Run, name string) ([]Run, error) {
	if name == "" {
		return runs, nil
	}
	if i := slices.IndexFunc(runs, func(r Run) bool { return r.Name == name }); i >= 0 {
		return runs[i : i+1], nil
	}
	return nil, fmt.Errorf("no run is called %q; the runs are %s", name, names(runs))
}

// names lists the first few runs for a message.
func names(runs []Run) string {
	const listed = 30
	var list []string
	for _, r := range runs[:min(len(runs), listed)] {
		list = append(list, fmt.Sprintf("%q", r.Name))
	}
	if len(runs) > listed {
		list = append(list, fmt.Sprintf("and %d more", len(runs)-listed))
	}
	return strings.Join(list, ", ")
}
