package check_test

import (
	"strings"
	"testing"

	"github.com/cutoff/cutoff/runner/internal/gate"
	"github.com/cutoff/cutoff/runner/internal/record"
	"github.com/cutoff/cutoff/runner/internal/script"
)

func TestDecisions(t *testing.T) {
	verdicts := map[string]script.Verdict{record.Bounded: script.Pass, record.Held: script.Unverified, record.Narrower: script.Fail, record.Rejected: script.Fail}
	for _, test := range []struct{ set, kind, says string }{
		{"task.name=sound", record.Bounded, "the rate that one load run showed"},
		{"subject=null", record.Held, `subject: kind: "envelope"`},
		{`subject.sources=["src", "*.py"]`, record.Held, `no file matches subject.sources ["*.py"]`},
		{"acceptAssumptions=null", record.Held, `acceptAssumptions: "why`},
		{"acceptAssumptions=null quotas.tpm.source=applied service.latency.source=measured", record.Bounded, "no quota or latency is assumed"},
		{"acceptAssumptions=null quotas.tpm.source=default service.latency.source=measured", record.Held, "not measured: quotas.tpm"},
		{"acceptAssumptions=null quotas.tpm=none service.latency.source=measured", record.Held, "not measured: quotas.tpm"},
		{"quotas.rpm=UNKNOWN", record.Held, "quotas.rpm"},
		{"service.latency=null", record.Held, "service.latency is not set"},
		{"workload=null", record.Held, "add to the charter: workload:"},
		{"objective=null", record.Held, "no objective"},
		{"objective.onTime=0.99", record.Held, "at least 300 tasks"},
		{"workload.duration=100s", record.Held, "make the workload last about"},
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
