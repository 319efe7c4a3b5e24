package check_test

import (
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/scenario"
	"github.com/cutoff/cutoff/runner/internal/release/gate"
	"github.com/cutoff/cutoff/runner/internal/release/record"
	"github.com/cutoff/cutoff/runner/internal/release/report"
	"github.com/cutoff/cutoff/runner/internal/verdict"
)

func TestDecisions(t *testing.T) {
	verdicts := map[string]verdict.Verdict{record.Bounded: verdict.Pass, record.Held: verdict.Unverified, record.Narrower: verdict.Fail, record.Rejected: verdict.Fail}
	for _, test := range []struct{ set, kind, says string }{
		{"task.name=sound", record.Bounded, "the rate of the workload itself"},
		{"subject=null", record.Held, `subject: kind: "envelope"`},
		{`subject.sources=["src", "*.py"]`, record.Held, `no file matches subject.sources ["*.py"]`},
		{"acceptAssumptions=null", record.Held, `acceptAssumptions: "why`},
		{"acceptAssumptions=null quotas.tpm.source=applied service.latency.source=measured", record.Bounded, "no figure is assumed; assumed not to apply: quotas.daily, quotas.otherConsumers"},
		{"route.tier=reserved", record.Held, "route.tier is outside on-demand Converse"},
		{"route.model=arn:aws:bedrock:us-east-1:123456789012:provisioned-model/abc", record.Held, "Provisioned Throughput"},
		{"acceptAssumptions=null quotas.tpm.source=default service.latency.source=measured", record.Held, "not measured: quotas.tpm"},
		{"acceptAssumptions=null quotas.tpm=none service.latency.source=measured", record.Held, "not measured: quotas.tpm"},
		{"quotas.rpm=UNKNOWN", record.Held, "quotas.rpm"},
		{"service.latency=null", record.Held, "service.latency is not set"},
		{"workload=null", record.Held, "add to the charter: workload:"},
		{"objective=null", record.Held, "no objective"},
		{"objective.onTime=0.99", record.Held, "too few tasks to show 99%"},
		{"workload.duration=100s", record.Held, "--set workload.duration="},
		{"allocation=null", record.Held, `waive: "last-slot"`},
		{"allocation=null waive.last-slot=none waive.unknown-usage=none", record.Bounded, "2 waived"},
		{"workload.rate=60", record.Narrower, "it loses"},
		{`quotas.daily={value:1000000,source:"applied"}`, record.Narrower, "the daily quota"},
		{"workload.rate=60 acceptAssumptions=null", record.Narrower, "load onTime"},
		{"quotas.tpm.value=0", record.Rejected, "quotas.tpm"},
		{"retry.gateway.attempts=3", record.Rejected, "attempt-budget"},
	} {
		t.Run(test.set, func(t *testing.T) {
			p := newProject(t, append([]string{"service.refill=sliding"}, strings.Fields(strings.ReplaceAll(test.set, ", ", ","))...)...)
			r := p.check()
			if j := p.gate(gate.Options{}, verdicts[test.kind], test.says); j.Decision.Kind != test.kind || r.Decision.Kind != test.kind {
				t.Errorf("the check says %q and the gate %q, want %q", r.Decision.Kind, j.Decision.Kind, test.kind)
			}
			fields := 0
			for _, section := range r.Worksheet {
				for _, f := range section.Fields {
					if fields++; f.Value == record.Unknown && len(f.Unknown) == 0 {
						t.Errorf("%q is UNKNOWN, and has no owner", f.Name)
					}
				}
			}
			if fields != 29 {
				t.Errorf("the worksheet has %d fields", fields)
			}
		})
	}
}

func TestLastSupportedOutlivesFailures(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	good := p.check()
	p.write("scripts/own.txtar", "submit t1\ndrain\nexpect task t1 disposition=late\n")
	p.check()
	d := p.check().Decision
	if last := d.LastSupported; d.Kind != record.Rejected || last == nil || last.Configuration != good.Configuration() || last.Rate != good.Decision.Rate {
		t.Errorf("got %+v, with %+v", d, last)
	}
}

func TestQuotaMustBeTheRoutesOwnAndRecent(t *testing.T) {
	const name = "quotas.tpm.name=Cross-region model inference tokens per minute for Anthropic Claude Sonnet 4.5 V1"
	day := func(days int) string {
		return "quotas.tpm.collected=" + time.Now().UTC().AddDate(0, 0, days).Format(time.DateOnly)
	}
	measured := func(set ...string) *project {
		p := newProject(t, append([]string{"service.refill=sliding", "service.latency.source=measured", "quotas.tpm.source=applied", "acceptAssumptions=null",
			"route.model=us.anthropic.claude-sonnet-4-5-20250929-v1:0", name}, set...)...)
		p.check()
		return p
	}
	for says, set := range map[string][]string{
		"quotas.tpm is for another model":         {"route.model=global.anthropic.claude-haiku-4-5-20251001-v1:0", "acceptAssumptions=yes"},
		"quotas.tpm (collected over 90 days ago)": {day(-91)},
		"quotas.tpm (collected in the future)":    {day(2)},
	} {
		p := measured(set...)
		p.gate(gate.Options{}, verdict.Unverified, says)
		if !slices.ContainsFunc(p.record().Inputs, func(i record.Input) bool { return i.Name == "quotas.tpm" && i.Basis == record.Assumed }) {
			t.Errorf("%s, but the input is not marked as assumed", says)
		}
	}
	measured(day(-91), "acceptAssumptions=yes").gate(gate.Options{}, verdict.Pass, "accepted: quotas.tpm (collected over")
	p := measured(day(-80))
	p.gate(gate.Options{}, verdict.Pass)
	p.gate(gate.Options{Now: time.Now().AddDate(0, 0, 11)}, verdict.Unverified, "collected over 90 days ago")
}

func TestPassSaysWhatItLeavesOut(t *testing.T) {
	p := newProject(t, "service.refill=sliding")
	p.check()
	if j := p.gate(gate.Options{}, verdict.Pass, "scripts  own\n"); j.Caveats != nil {
		t.Errorf("got the caveats %q", j.Caveats)
	}

	p.set = append(p.set, "allocation={units: 600000}", "workload.runsPerDay=2")
	c := p.prepare()
	c.Schedules, c.Scripts = -1, nil
	p.must(os.RemoveAll(p.path("scripts")))
	c.Suite.Sources = slices.DeleteFunc(c.Suite.Sources, func(s scenario.Source) bool { return !s.Fixture })
	r := p.run(c)
	const life = "as often as the workload says"
	p.gate(gate.Options{}, verdict.Pass, "scripts  none", "caveat   nothing was explored", life)
	for _, text := range []string{report.Summary(r, "out", nil), p.read("out/worksheet.md"), p.read("out/report.html")} {
		if !strings.Contains(text, "nothing was explored") || !strings.Contains(text, life) {
			t.Errorf("no caveats in %.300s", text)
		}
	}
}

func TestGateDoesNotAskForWhatTheCharterNowHas(t *testing.T) {
	p := newProject(t, "service.refill=sliding", "acceptAssumptions=null", "subject=null")
	p.check()
	p.gate(gate.Options{}, verdict.Unverified, "add to the charter: acceptAssumptions", "add to the charter: subject")

	p.set = p.set[:1]
	j := p.gate(gate.Options{}, verdict.Unverified, "the charter now has acceptAssumptions: run the check again")
	if text := report.Judgement(j); strings.Contains(text, "add to the charter") {
		t.Errorf("it asks for what is there:\n%s", text)
	}
}
