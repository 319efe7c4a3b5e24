package load

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/runner/internal/workload"
	"github.com/cutoff/cutoff/schema"
)

// routeQuotas are one route's quotas, and where the charter has them.
type routeQuotas struct {
	schema.Quotas
	field, region string
}

func quotasOf(c *schema.Charter) []routeQuotas {
	all := []routeQuotas{{c.Quotas, "quotas", c.Route.Region}}
	if f := c.Route.Fallback; f != nil {
		all = append(all, routeQuotas{f.Quotas, "route.fallback.quotas", f.Region})
	}
	return all
}

var quotaNames = [...]string{"tpm", "rpm", "daily", "otherConsumers"}

func (q routeQuotas) each() [len(quotaNames)]schema.Quota {
	return [...]schema.Quota{q.TPM, q.RPM, q.Daily, q.OtherConsumers}
}

// Refills lists the refill rules that the charter needs run, the likeliest to be
// worst first. With no quota by the minute they are all alike, and one is enough.
func Refills(c *schema.Charter) []string {
	switch {
	case c.Service.Refill != "worst":
		return []string{c.Service.Refill}
	case Metered(c):
		return []string{"sliding", "fixed", "bucket"}
	}
	return []string{"sliding"}
}

// Metered reports whether any quota by the minute is enforced.
func Metered(c *schema.Charter) bool {
	return slices.ContainsFunc(quotasOf(c), func(q routeQuotas) bool { return q.TPM.Value != nil || q.RPM.Value != nil })
}

// Gaps lists what the charter leaves unknown, without which no load can pass.
func Gaps(c *schema.Charter) (gaps []Problem) {
	add := func(message, fix string) { gaps = append(gaps, Problem{verdict.Unverified, message, fix}) }
	for _, q := range quotasOf(c) {
		var unknown []string
		for i, quota := range q.each() {
			if quota.Unknown() && quotaNames[i] != "otherConsumers" {
				unknown = append(unknown, q.field+"."+quotaNames[i])
			}
		}
		if len(unknown) > 0 {
			add(`UNKNOWN, and so not enforced (write "none" for one that does not apply): `+strings.Join(unknown, ", "),
				"aws service-quotas list-service-quotas --service-code bedrock --region "+q.region+" > quotas.json && cutoff import quotas quotas.json")
		}
		if field := q.field + ".otherConsumers"; q.OtherConsumers.Unknown() {
			add(field+" is UNKNOWN: others may be drawing on the same quota",
				fmt.Sprintf(`--set %s=none, or --set '%[1]s={value: TOKENS_A_MINUTE, source: "assumed"}'`, field))
		}
	}
	if c.Service.Latency == nil {
		add("service.latency is not set, so every reply took 1s", `cutoff import latency FILE, or --set 'service.latency={base: "2s", perOutputToken: "20ms"}' with your own figures`)
	}
	switch o := c.Objective; {
	case o == nil:
		add("there is no objective to judge the figures by", "--set objective.onTime=0.99")
	case o.Recovery.Duration == 0 && o.Lost == nil && o.Replayed == nil:
	case c.Workload == nil || len(findDisturbances(workload.Phases(c.Workload, 0))) == 0:
		add("the objective bounds a recovery, but the workload has nothing to recover from",
			"add a phase with a burst, slowdown, capacityErrors or outage to workload.phases, and a calm one after it")
	}
	return gaps
}

// NoQuota lists the main route's quotas that are 0, if no fallback makes up for them.
func NoQuota(c *schema.Charter) (problems []Problem) {
	for i, quota := range quotasOf(c)[0].each() {
		field := "quotas." + quotaNames[i]
		if quota.Value == nil || *quota.Value > 0 || quotaNames[i] == "otherConsumers" {
			continue
		}
		for _, f := range c.Findings() {
			if f.Fatal && f.Field == field {
				problems = append(problems, Problem{verdict.Fail, f.String(), "ask for a quota increase; cutoff capacity gives the figures"})
			}
		}
	}
	return problems
}

// Assumptions lists what simulated figures rest on.
func Assumptions(c *schema.Charter, subject rig.Subject) []string {
	all := []string{"simulated against an inert Bedrock: nothing here was measured on AWS"}
	add := func(applies bool, format string, args ...any) {
		if applies {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	for _, q := range quotasOf(c) {
		var parts []string
		for i, quota := range q.each() {
			switch {
			case quota.Value != nil:
				parts = append(parts, fmt.Sprintf("%s %s (%s)", quotaNames[i], text.Number(*quota.Value), quota.Source))
			case quota.None:
				parts = append(parts, quotaNames[i]+" none")
			default:
				parts = append(parts, quotaNames[i]+" UNKNOWN")
			}
		}
		add(true, "%s: %s", q.field, strings.Join(parts, ", "))
		add(q.OtherConsumers.Value != nil, "other consumers draw steadily from the minute's quota; they count in the projected day, but not against the daily quota within a run")
	}
	add(true, "a request holds input + maxTokens (%s), and settles at input + output × %d", text.Number(c.Route.MaxTokens), c.Route.Burndown)
	add(len(Refills(c)) > 1, "AWS does not publish how quota refills: this is the worst of sliding, fixed and bucket")
	add(len(Refills(c)) == 1 && Metered(c), "quota refills by the %s rule, which AWS does not confirm", c.Service.Refill)
	if l := c.Service.Latency; l != nil {
		add(true, "latency (%s) is %s, whatever the load", l.Source, describeLatency(l))
	}
	if f := c.Route.Fallback; f != nil {
		add(f.Latency != nil, "the fallback's latency is %s", describeLatency(cmp.Or(f.Latency, &schema.Latency{})))
		add(true, "the fallback gives the same answers as the main route, and shares none of its trouble")
	}
	add(true, "an answer that is not cut passes the content rule as service.answer does, and the check takes no time")
	add(c.Task.Overhead.Duration > 0, "each task spends %v outside the model before the subject gets it", c.Task.Overhead)
	add(subject.App != nil, "the subject ran in real time at speed %g, with a tolerance of %v, so a seed does not repeat exactly", max(subject.Speed, 1), rig.Tolerance)
	return all
}

func describeLatency(l *schema.Latency) string {
	text := l.Base.String()
	if l.PerOutputToken.Duration > 0 {
		text += fmt.Sprintf(" + %v an output token", l.PerOutputToken)
	}
	if l.PerInputToken.Duration > 0 {
		text += fmt.Sprintf(" + %v an input token", l.PerInputToken)
	}
	if l.Spread == 0 {
		return text + ", with no spread"
	}
	return fmt.Sprintf("%s, with a spread of %g", text, l.Spread)
}
