package live

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/schema"
)

// IsOf returns an error unless the exercise in a folder is the one that the charter, with its corpus and trace, describes today,
// and its ledger is as long as it ever was.
func IsOf(folder string, c *schema.Charter) error {
	begun, err := readManifest(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s holds no exercise", folder)
	} else if err != nil {
		return err
	}
	today := &Plan{options: Options{Charter: c, Seed: begun.Seed}}
	if c.Exercise != nil {
		if err := today.outline(); err != nil {
			return err
		} else if today.manifest.revision() == begun.revision() {
			result, err := judge(folder, begun)
			if err == nil {
				_, err = traced(c.File, folder, begun, result.End)
			}
			return err
		}
	}
	return fmt.Errorf("the exercise in %s ran under another charter, corpus or trace than today's: give any --set that it had, or run a new one", folder)
}

// Entry is the result as a record holds it.
func (r *Result) Entry() *record.Live {
	figures := func(f *Figures) record.LiveFigures {
		return record.LiveFigures{Tasks: f.Tasks, OnTime: f.OnTime, Attempts: f.Attempts, TaskTimeP50: f.TaskTime.P50, TaskTimeP95: f.TaskTime.P95}
	}
	entry := &record.Live{Verdict: r.Verdict, Basis: r.Basis, Subject: r.Subject, From: r.Start, Until: r.End, Scope: r.Scope()}
	for _, p := range r.Phases {
		phase := record.LivePhase{Name: p.Name, Gates: p.Gates, Predicted: figures(&p.Predicted), Runs: []record.LiveFigures{}}
		for _, run := range p.Runs {
			phase.Runs = append(phase.Runs, figures(&run.Figures))
		}
		entry.Phases = append(entry.Phases, phase)
	}
	return entry
}
