package check

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// AddLive puts the exercise in folder into the record in dir, in place of any
// that it has. After an error, dir is as it was.
func AddLive(dir, folder string, today *schema.Charter) (*exercise.Result, error) {
	if err := live.IsOf(folder, today); err != nil {
		return nil, err
	}
	r, err := record.Read(dir)
	if err != nil {
		return nil, fmt.Errorf("%w: run cutoff check first", err)
	}
	if err := r.Outdated(); err != nil {
		return nil, fmt.Errorf("%s: %w: run cutoff check again", dir, err)
	}
	// The folder is sealed again, which must not bless what was altered.
	if faults := evidence.Verify(dir, r); len(faults) > 0 {
		return nil, fmt.Errorf("%s: %s: run cutoff check again", dir, faults[0])
	}
	draft, err := evidence.NewDraft(dir)
	if err != nil {
		return nil, err
	}
	defer draft.Discard()
	kept := filepath.Join(draft.Dir, record.LiveDir)
	for name := range r.Files {
		if !strings.HasPrefix(name, record.LiveDir+"/") {
			err = errors.Join(err, copyFile(dir, draft.Dir, name))
		}
	}
	if err := errors.Join(err, copyFile(folder, kept, exercise.ManifestFile),
		copyFile(folder, kept, exercise.LedgerFile)); err != nil {
		return nil, err
	}

	result, err := exercise.Judge(kept)
	if err != nil {
		return nil, err
	}
	runs, err := evidence.ReadRuns(draft.Dir)
	if err != nil {
		return nil, err
	} else if result.Configuration != exercise.Configuration(runs.Charter) {
		return nil, fmt.Errorf("the record in %s is of another configuration than the exercise: run cutoff check again",
			dir)
	}
	r.Live = gate.LiveEntry(result)
	if r.Decision.LastSupported != nil && r.Decision.LastSupported.Configuration == r.Configuration() {
		// Publish gives it back unless the exercise has refuted it.
		r.Decision.LastSupported = nil
	}
	if err := Publish(draft.Dir, r); err != nil {
		return nil, err
	}
	return result, draft.Commit()
}

func copyFile(from, to, name string) error {
	source, err := os.Open(filepath.Join(from, name))
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }() // it was only read
	path := filepath.Join(to, name)
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	target, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Close())
}

// sayLive sets each phase of any exercise beside its prediction.
func (s *sheet) sayLive() {
	if s.Live == nil {
		return
	}
	describe := func(f record.LiveFigures) string {
		return fmt.Sprintf("%s of %s tasks on time, with %s attempts, a median of %s and a p95 of %s",
			text.Percent(f.OnTime), text.Number(f.Tasks), text.Number(f.Attempts), text.Span(f.TaskTimeP50),
			text.Span(f.TaskTimeP95))
	}
	s.say("Live exercise (%s): %s.", s.Live.Verdict, s.Live.Scope)
	for _, p := range s.Live.Phases {
		s.say("Phase %q (%s), simulated: %s.", p.Name, p.Gates, describe(p.Predicted))
		for i, run := range p.Runs {
			s.say("Phase %q, run %d, %s: %s.", p.Name, i+1, s.Live.Basis, describe(run))
		}
	}
}
