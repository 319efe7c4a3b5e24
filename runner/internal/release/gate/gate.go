// Package gate judges a folder of evidence. It trusts no stored verdict or figure
// that it can work out again.
package gate

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

// Options say what is about to be released.
type Options struct {
	// Spec gives today's charter, which is the record's own if it names none, and any overrides and app.
	Spec rig.Spec
	Now  time.Time
	// Live demands observations of the service itself.
	Live bool
	// NoStart leaves a process's SDK uncompared.
	NoStart bool
}

// judgement is the gate's answer in the making.
type judgement struct{ record.Judgement }

func (j *judgement) add(name string, outcome verdict.Verdict, threshold, observed, fix string) {
	j.Checks = append(j.Checks, check(name, outcome, threshold, observed, fix))
}

// Judge gives the verdict on the evidence in dir. Evidence that is missing or
// damaged is unverified. An error means that dir is no folder.
func Judge(ctx context.Context, dir string, options Options) (*record.Judgement, error) {
	if info, err := os.Stat(dir); err == nil && !info.IsDir() {
		return nil, fmt.Errorf("%s is a file: name the folder that cutoff check wrote", dir)
	}
	j := &judgement{record.Judgement{Subject: record.Unknown}}
	r, err := record.Read(dir)
	if errors.Is(err, fs.ErrNotExist) {
		err = fmt.Errorf("there is no %s in %s", record.File, dir)
	}
	if err != nil {
		j.damaged(err.Error())
	} else {
		j.judge(ctx, dir, r, options)
	}
	if ctx.Err() != nil {
		j.add("gate", verdict.Unverified, "runs to its end", "interrupted", "run the gate again")
	}
	j.Decision = decide(j.Decision, j.Checks)
	j.Verdict = j.Decision.Verdict
	if j.Verdict == verdict.Pass {
		j.Caveats = r.Caveats()
	}
	return &j.Judgement, nil
}

func (j *judgement) damaged(faults ...string) {
	for _, fault := range text.FirstFew(faults) {
		j.add("evidence", verdict.Unverified, "whole and unaltered", fault, again)
	}
	for _, fault := range faults {
		switch folder, _, _ := strings.Cut(fault, "/"); folder {
		case evidence.LoadDir:
			j.retest("load")
		case evidence.TestsDir:
			j.retest("fixtures", "scripts")
		default:
			j.retest(allParts...)
		}
	}
}

func (j *judgement) judge(ctx context.Context, dir string, r *record.Record, options Options) {
	j.Subject = r.Subject
	j.Promise = r.Promise
	if err := r.Outdated(); err != nil {
		j.add("evidence", verdict.Unverified, "made by today's rules", err.Error(), again)
		j.Decision.Expires = r.Decision.Expires
		j.Decision.LastSupported = r.Decision.LastSupported
		j.retest(allParts...)
		return
	}
	runs, assessment, faults := examine(dir, r)
	if len(faults) > 0 {
		j.damaged(faults...)
	} else {
		j.add("evidence", verdict.Pass, "whole and unaltered",
			text.Count(len(r.Files), "file")+" verified, and the logs replayed", "")
	}

	expiry := "expires " + r.Decision.Expires.Format(time.RFC3339)
	if options.Now.Before(r.Decision.Expires) {
		j.add("expiry", verdict.Pass, "not passed", expiry, "")
	} else {
		j.add("expiry", verdict.Unverified, "not passed", strings.Replace(expiry, "expires", "expired", 1), again)
		j.retest(allParts...)
	}
	j.compare(ctx, dir, r, runs, options)

	if assessment != nil {
		j.Decision = assessment.Decision
		j.Checks = append(j.Checks, assessment.Checks...)
		j.checkAges(runs.Charter, r.Created, options.Now)
		j.dropStaleAdvice()
		j.Scripts = []string{}
		for _, s := range runs.Scripts {
			if !s.Fixture {
				j.Scripts = append(j.Scripts, s.Name)
			}
		}
	}
	j.Decision.Expires = r.Decision.Expires
	j.Decision.LastSupported = r.Decision.LastSupported
	j.judgeLive(dir, r, runs, options)
}

// examine verifies the files, judges them again, and holds the record to the outcome.
func examine(dir string, r *record.Record) (runs *evidence.Runs, a *Assessment, faults []string) {
	var hashing sync.WaitGroup
	hashing.Go(func() { faults = evidence.Verify(dir, r) })
	runs, err := evidence.ReadRuns(dir)
	if err == nil {
		err = allListed(runs, r)
	}
	if err == nil {
		a, err = Assess(dir, runs, r)
	}
	hashing.Wait()
	switch {
	case len(faults) > 0:
		// What altered files show is no evidence, either way.
		return runs, nil, faults
	case err != nil:
		return runs, nil, []string{err.Error()}
	}

	// Words may differ between versions of cutoff, and last digits between processors.
	alike := cmp.Options{
		cmpopts.EquateEmpty(), cmpopts.EquateApprox(1e-9, 0), cmpopts.IgnoreFields(record.Script{}, "Findings"),
		cmpopts.IgnoreFields(record.Decision{}, "Expires", "LastSupported", "Next"),
		cmpopts.IgnoreFields(verdict.Check{}, "Threshold", "Observed", "Fix"),
	}
	agree := func(part string, stored, derived any) {
		if !cmp.Equal(stored, derived, alike) {
			faults = append(faults, fmt.Sprintf("the evidence does not give the %s in %s", part, record.File))
		}
	}
	agree("results", r.Results, a.Results)
	agree("checks", r.Checks, a.Checks)
	agree("decision", r.Decision, a.Decision)
	return runs, a, faults
}

// allListed keeps a stray file from counting as evidence.
func allListed(runs *evidence.Runs, r *record.Record) error {
	needed := []string{evidence.RunsFile}
	need := func(log string, ledger bool) {
		if log != "" {
			needed = append(needed, log+logs.WireSuffix)
		}
		if ledger {
			needed = append(needed, log+logs.LedgerSuffix)
		}
	}
	for _, s := range runs.Scripts {
		need(s.Log, s.Ledger)
	}
	for _, l := range runs.Loads {
		need(l.Log, l.Ledger)
	}
	if i := slices.IndexFunc(needed, func(name string) bool { return r.Files[name] == "" }); i >= 0 {
		return fmt.Errorf("%s is not listed in %s", needed[i], record.File)
	}
	return nil
}
