package objective

import (
	"fmt"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// Gaps lists what keeps any load of the charter from passing, whatever a run shows.
func Gaps(c *schema.Charter) []verdict.Finding {
	gaps := Contradictions(c)
	add := func(message, fix string) {
		gaps = append(gaps, verdict.Finding{Verdict: verdict.Unverified, Message: message, Fix: fix})
	}
	for _, pool := range c.Pools() {
		var unknown []string
		for name, quota := range pool.All() {
			if quota.Unknown() && name != "otherConsumers" {
				unknown = append(unknown, pool.Field+"."+name)
			}
		}
		if len(unknown) > 0 {
			add(`UNKNOWN, and so not enforced (write "none" for one that does not apply): `+strings.Join(unknown, ", "),
				"aws service-quotas list-service-quotas --service-code bedrock --region "+pool.Region+
					" > quotas.json && cutoff import quotas quotas.json")
		}
		if pool.OtherConsumers.Unknown() {
			field := pool.Field + ".otherConsumers"
			add(field+" is UNKNOWN: others may be drawing on the same quota",
				fmt.Sprintf(`--set %s=none, or --set '%[1]s={value: TOKENS_A_MINUTE, source: "assumed"}'`, field))
		}
	}
	var outside []schema.Problem
	for _, route := range c.Routes() {
		outside = append(outside, route.Unmodelled(route.Field)...)
	}
	for _, p := range outside {
		add(p.Field+" "+p.Message,
			"no rate can be simulated for that route: check an on-demand one, or use cutoff test for its rules alone")
	}
	if field := c.HiddenModel(); field != "" {
		add(field+" is an application profile, so the route and its fallback may draw on one quota",
			"move the ARN to profile, and give as model the model or system profile that it wraps")
	}
	if c.Service.Latency == nil {
		add("service.latency is not set, so every reply took 1s",
			`cutoff import latency FILE, or --set 'service.latency={base: "2s", perOutputToken: "20ms"}' with your own figures`)
	}
	if c.HasBatch() && c.Workload != nil && c.Workload.RunsPerDay == 0 {
		add("allocation.units is a fixed batch, which runs out if the workload goes on",
			"set allocation.window or, if each run of the workload gets a new batch, workload.runsPerDay")
	}
	switch o := c.Objective; {
	case o == nil:
		add("there is no objective to judge the figures by", "--set objective.onTime=0.99")
	case o.Recovery.Duration == 0 && o.Lost == nil && o.Replayed == nil:
	case c.Workload == nil || len(workload.Disturbances(workload.Phases(c.Workload, 0))) == 0:
		add("the objective bounds a recovery, but the workload has nothing to recover from",
			"add a phase with a burst, slowdown, capacityErrors or outage to workload.phases, and a calm one after it")
	}
	return gaps
}

// Contradictions lists where the charter differs from what is known of its models. A
// ceiling that AWS refuses fails. A burndown that is too low leaves every figure unverified.
func Contradictions(c *schema.Charter) (problems []verdict.Finding) {
	for _, f := range c.Contradictions() {
		p := verdict.Finding{Verdict: verdict.Unverified, Message: f.Field + " " + f.Message}
		if f.Fatal {
			p.Verdict = verdict.Fail
		}
		problems = append(problems, p)
	}
	return problems
}

// NoQuota lists the main route's quotas that are 0, if no fallback makes up for them.
func NoQuota(c *schema.Charter) (problems []verdict.Finding) {
	for name, quota := range c.Quotas.All() {
		if quota.Value == nil || *quota.Value > 0 || name == "otherConsumers" {
			continue
		}
		for _, f := range c.Findings() {
			if f.Fatal && f.Field == "quotas."+name {
				problems = append(problems, verdict.Finding{
					Verdict: verdict.Fail,
					Message: f.String(),
					Fix:     "ask for a quota increase; cutoff capacity gives the figures",
				})
			}
		}
	}
	return problems
}
