package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

var allParts = []string{"fixtures", "scripts", "exploration", "load", "sweep"}

// partsFor lists the parts of a check that an input bears on.
func partsFor(input string) []string {
	is := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(input, prefix) })
	}
	switch {
	case is("workload.", "objective.", "task.overhead", record.TraceInput):
		return []string{"load", "sweep"}
	case is(record.ScriptInput):
		return []string{"scripts"}
	case is(record.FixtureInput, "waive."):
		return []string{"fixtures"}
	case is("acceptAssumptions", "challenges", "task.name"):
		return []string{"the decision"}
	}
	return allParts
}

// compare sets today's inputs beside those that were tested.
func (j *judgement) compare(ctx context.Context, dir string, r *record.Record, runs *evidence.Runs, options Options) {
	spec := options.Spec
	spec.Charter = cmp.Or(spec.Charter, evidence.Locate(dir, r.Charter))
	j.Charter = spec.Charter
	charter, err := spec.Load()
	if err != nil {
		j.add("inputs", verdict.Unverified, "as tested", err.Error(), "correct the charter, or name it with -c FILE")
		return
	}
	// A script or folder that is gone shows as a change.
	var scripts []string
	for _, path := range r.Scripts {
		path = evidence.Locate(filepath.Dir(charter.File), path)
		if evidence.HasScripts(path) {
			scripts = append(scripts, path)
		}
	}
	today, err := evidence.Bind(spec, charter, scripts, runs)
	if err != nil {
		j.add("inputs", verdict.Unverified, "as tested", err.Error(), again)
		return
	}

	tested := cmp.Or(runs, &evidence.Runs{})
	j.compareExports(tested.Exports, today.Exports)
	j.Notes = append(j.Notes, WrittenNote(tested.Written)...)

	changes := evidence.Changes(r.Inputs, today.Inputs)
	for _, change := range changes {
		now := cmp.Or(change.Now, "absent")
		if change.Name == record.RevisionInput && runs != nil {
			var files []string
			for _, file := range evidence.Differences(runs.Sources, today.Sources) {
				files = append(files, file.Name)
			}
			now += ", by a change to " + strings.Join(text.FirstFew(files), ", ")
		}
		j.changed(change, now)
	}
	if len(changes) == 0 {
		j.add("inputs", verdict.Pass, "as tested", fmt.Sprintf("all %d are unchanged", len(r.Inputs)), "")
	}
	if today.Subject.IsProcess() && !slices.ContainsFunc(changes, func(c record.Change) bool {
		return c.Name == record.SubjectInput
	}) {
		j.compareSDK(ctx, charter, r.Results.SDKs, options)
	}
	if runs != nil {
		isScript := func(i record.Input) bool { return strings.HasPrefix(i.Name, record.ScriptInput) }
		hasScripts := slices.ContainsFunc(slices.Concat(r.Inputs, today.Inputs), isScript)
		absent := map[string]bool{
			"scripts":     !hasScripts,
			"exploration": runs.Exploration == nil,
			"sweep":       runs.Sweep == nil,
		}
		j.Retest = slices.DeleteFunc(j.Retest, func(part string) bool { return absent[part] })
	}
}

func (j *judgement) changed(change record.Change, now string) {
	j.Changes = append(j.Changes, change)
	j.retest(partsFor(change.Name)...)
	fix := again
	switch {
	case change.Name == record.SubjectInput:
		fix += ", or give the gate the same --app"
	case change.Name == record.RevisionInput:
		fix += "; what is no part of the application belongs in .gitignore or subject.ignore"
	case !strings.Contains(change.Name, " ") && strings.Contains(change.Name, "."):
		fix += ", or give the gate the same --set"
	}
	j.add("changed "+change.Name, verdict.Unverified, cmp.Or(change.Was, "absent"), now, fix)
}

// dropStaleAdvice keeps the evidence, which knows only the charter as it was tested, from asking
// for a field that has been added since.
func (j *judgement) dropStaleAdvice() {
	for _, change := range j.Changes {
		field, _, _ := strings.Cut(change.Name, ".")
		for i, c := range j.Checks {
			if change.Was == "" && strings.Contains(c.Fix, "add to the charter: "+field+":") {
				j.Checks[i].Fix = "the charter now has " + change.Name + ": " + again
			}
		}
	}
}

func (j *judgement) retest(parts ...string) {
	order := append(slices.Clone(allParts), "the decision")
	j.Retest = slices.DeleteFunc(order, func(part string) bool {
		return !slices.Contains(parts, part) && !slices.Contains(j.Retest, part)
	})
}

// compareSDK starts a process against the inert Bedrock, since only the wire shows which SDK it loads today.
func (j *judgement) compareSDK(ctx context.Context, charter *schema.Charter, tested []string, options Options) {
	const name = "SDK"
	was := strings.Join(tested, ", ")
	switch {
	case len(tested) == 0:
		j.Notes = append(j.Notes, "The subject's requests name no AWS SDK, so only its revision binds its client.")
		return
	case options.NoStart:
		j.Notes = append(j.Notes, "The subject was not started, so today's SDK was not compared with "+was+".")
		return
	}
	switch now, err := askSDK(ctx, charter, options.Spec.App); {
	case err != nil:
		j.add(name, verdict.Unverified, was, record.Unknown+": "+private.Of(charter,
			options.Spec.App).Mask(err.Error()), "run the gate where the subject can start, or give --no-start")
	case !slices.Contains(tested, now):
		j.changed(record.Change{Name: name, Was: was, Now: now}, cmp.Or(now, record.Unknown))
	default:
		j.add(name, verdict.Pass, was, now, "")
	}
}

func askSDK(ctx context.Context, charter *schema.Charter, app string) (string, error) {
	const realTime = 1
	subject, err := rig.Choose(charter, nil, app, realTime)
	if err != nil {
		return "", err
	}
	return rig.WithFallBack(&subject, func() (string, error) { return firstSDK(ctx, charter, subject) })
}

// firstSDK gives the subject one task, and ends it at its first send.
func firstSDK(ctx context.Context, charter *schema.Charter, subject rig.Subject) (string, error) {
	var first atomic.Pointer[wire.Request]
	run, err := rig.Start(ctx, rig.Options{Charter: charter, Subject: subject, Wire: func(e *wire.Event) {
		if e.Kind == wire.Sent {
			first.CompareAndSwap(nil, e.Request)
		}
	}})
	if err != nil {
		return "", err
	}
	run.Offer(rig.Arrival{ID: "sdk", Input: 100})
	for first.Load() == nil && run.Now() < charter.Task.Deadline.Duration && !run.Aborted() && ctx.Err() == nil {
		run.RunUntil(run.Now() + 20*time.Millisecond)
	}
	run.Abort()
	run.Finish()
	if first.Load() == nil {
		return "", cmp.Or(run.Refusal(), errors.New("the subject sent nothing for its task"))
	}
	return first.Load().SDK, nil
}
