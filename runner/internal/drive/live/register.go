package live

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// markEvery is how much of a killed run's ledger could be cut off unnoticed.
const markEvery = 10 * time.Second

// entry is one line of the register beside the charter, which remembers each
// exercise wherever its folder is, and after that folder is gone.
type entry struct {
	Version int    `json:"version"`
	Folder  string `json:"folder"`
	// Exercise is the manifest's ID. Without one, the line only tells cutoff stop where to look.
	Exercise string `json:"exercise,omitempty"`
	// Grant is set on a start, which draws on it.
	Grant string    `json:"grant,omitempty"`
	Time  time.Time `json:"time,omitzero"`
	// Reached is set on a high-water mark: the time of an event that is safely in the ledger.
	Reached time.Time `json:"reached,omitzero"`
}

// Start is an earlier exercise under the same grant.
type Start struct {
	Folder string    `json:"folder"`
	Time   time.Time `json:"time"`
	// Used is nil if the folder no longer tells.
	Used *exercise.Cost `json:"used,omitempty"`
}

func registerOf(charter string) string { return DefaultFolder(charter) + ".started" }

// grantOf stays the same when the caps or the workload are edited. A rehearsal uses up no real grant.
func grantOf(x *schema.Exercise) string {
	return exercise.Digest(x.Invoke.Account, x.Invoke.Region, x.Expires.UTC(), x.Endpoint == "")
}

// readRegister gives the sound lines even with an error, so that damage does not hinder a Stop.
func readRegister(charter string) (entries []entry, err error) {
	path := registerOf(charter)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for i, line := range bytes.Split(data, []byte{'\n'}) {
		var e entry
		if json.Unmarshal(line, &e) == nil && e.Version == exercise.Version {
			entries = append(entries, e)
		} else if err == nil && len(bytes.TrimSpace(line)) > 0 {
			err = fmt.Errorf("%s:%d: not the note of an exercise, in version %d", path, i+1, exercise.Version)
		}
	}
	return entries, err
}

func sameFolder(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return a == b || firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// Folders lists where a charter's exercises are or were. With an error, the list may be incomplete.
func Folders(charter string) (folders []string, err error) {
	if usual := DefaultFolder(charter); holdsExercise(usual) == nil {
		folders = append(folders, usual)
	}
	entries, err := readRegister(charter)
	for _, e := range entries {
		if e.Reached.IsZero() && !slices.ContainsFunc(folders, func(f string) bool { return sameFolder(f, e.Folder) }) {
			folders = append(folders, e.Folder)
		}
	}
	return folders, err
}

// starts lists the exercises under the charter's grant, oldest first.
func starts(c *schema.Charter) (found []Start, err error) {
	entries, err := readRegister(c.File)
	grant := grantOf(c.Exercise)
	seen := map[string]bool{}
	for _, e := range entries {
		if e.Grant == grant && !seen[e.Exercise] {
			found = append(found, Start{Folder: e.Folder, Time: e.Time})
			seen[e.Exercise] = true
		}
	}
	return found, err
}

func (p *Plan) enter(e entry) (err error) {
	e.Version = exercise.Version
	e.Folder, err = filepath.Abs(p.Folder)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(registerOf(p.options.Charter.File), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err == nil {
		err = errors.Join(json.NewEncoder(f).Encode(e), f.Sync(), f.Close())
	}
	if err != nil {
		return fmt.Errorf("the exercise cannot be registered beside the charter: %w", err)
	}
	return nil
}

// register draws on the grant. Starts that race take turns, so one that is refused draws nothing.
func (p *Plan) register() (err error) {
	c := p.options.Charter
	turn := flock.New(registerOf(c.File) + ".lock")
	if err := turn.Lock(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, turn.Unlock()) }()
	if p.past == nil {
		earlier, err := starts(c)
		err = errors.Join(err, p.unspent(earlier))
		if err != nil {
			return err
		}
	}
	return p.enter(entry{Exercise: p.manifest.ID, Grant: grantOf(c.Exercise), Time: time.Now().UTC()})
}

func (p *Plan) mark(reached time.Time) error {
	return p.enter(entry{Exercise: p.manifest.ID, Reached: reached.UTC()})
}

// traced finds where an exercise was begun, if the register knows. It refuses a
// ledger that ends before a mark, since what was lost may hold sends and misses.
func traced(charter, folder string, m *exercise.Manifest, end time.Time) (home string, err error) {
	entries, err := readRegister(charter)
	for _, e := range slices.Backward(entries) {
		if e.Exercise == "" || e.Exercise != m.ID {
			continue
		}
		home = e.Folder
		if e.Reached.After(end) {
			return home, fmt.Errorf("%s is an old copy, or was cut short: %s has the exercise going on until %s, "+
				"so sends and misses may be missing. Put the whole ledger back, or start anew with --fresh-caps",
				filepath.Join(folder, exercise.LedgerFile), registerOf(charter), text.Stamp(e.Reached))
		}
	}
	return home, err
}

// original refuses to resume a copy, which would spend what is left of the caps a second time.
func (p *Plan) original() error {
	charter := p.options.Charter.File
	home, err := traced(charter, p.Folder, p.manifest, p.past.End)
	switch {
	case err != nil:
		return err
	case home == "":
		return fmt.Errorf("%s does not list the exercise in %s, so nothing shows that its ledger is whole: "+
			"resume it with the charter that began it, or start anew in another folder", registerOf(charter), p.Folder)
	case !sameFolder(home, p.Folder):
		return fmt.Errorf("the exercise in %s was begun in %s, and is resumed only there, "+
			"since a copy would spend its caps twice", p.Folder, home)
	}
	return nil
}

func (p *Plan) unspent(earlier []Start) error {
	if len(earlier) == 0 || p.options.FreshCaps {
		return nil
	}
	return fmt.Errorf("this grant was already drawn on, in %s, and a new start would count its caps from zero: "+
		"resume that exercise, or give --fresh-caps if %s has approved them again",
		earlier[len(earlier)-1].Folder, p.options.Charter.Exercise.Invoke.Approver)
}
