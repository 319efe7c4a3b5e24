package load

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// Within puts the deadline into words, and says if it runs from the request and not from a task's intake.
func Within(c *schema.Charter) string {
	within := "within " + text.Span(c.Task.Deadline.Duration)
	if offline := c.Task.DeadlineOf(true); offline != c.Task.Deadline.Duration && c.Workload != nil {
		switch share := c.Workload.OfflineShare(); {
		case share == 1:
			within = "within " + text.Span(offline)
		case share > 0:
			within += ", or " + text.Span(offline) + " offline"
		}
	}
	if !c.TellsIntake() {
		return within + " (the clock starts at the request)"
	}
	return within
}

func overheadBasis(t schema.Target) string {
	name := t.Family().Name
	switch {
	case t.Tokens.Tools != nil:
		return "declared"
	case name == "":
		return "assumed, since the model is not known: route.tokens.tools states it"
	}
	return "cutoff's figure for " + name
}

// Assumptions lists what simulated figures rest on.
func Assumptions(c *schema.Charter, subject rig.Subject) []string {
	all := []string{"simulated against an inert Bedrock: nothing here was measured on AWS"}
	add := func(applies bool, format string, args ...any) {
		if applies {
			all = append(all, fmt.Sprintf(format, args...))
		}
	}
	for _, q := range c.Pools() {
		var parts []string
		for name, quota := range q.All() {
			switch {
			case quota.Value != nil:
				parts = append(parts, fmt.Sprintf("%s %s (%s)", name, text.Number(*quota.Value), quota.Source))
			case quota.None:
				parts = append(parts, name+" none")
			default:
				parts = append(parts, name+" UNKNOWN")
			}
		}
		add(true, "%s: %s", q.Field, strings.Join(parts, ", "))
		add(q.OtherConsumers.Value != nil, "other consumers draw steadily from the minute's quota; "+
			"they count in the projected day, but not against the daily quota within a run")
	}
	add(true, "a request holds input + maxTokens (%s), and settles at input + output × %d",
		text.Number(c.Route.MaxTokens), c.Route.Burndown)
	media := c.Route.Tokens.Media()
	for _, kind := range slices.Sorted(maps.Keys(media)) {
		add(true, "each %s costs %s input tokens, as the charter declares", kind, text.Number(media[kind]))
	}
	family := c.Route.Family()
	add(!subject.StandsIn(),
		"text that the subject adds costs a token for %d bytes, and its tools %s tokens beyond their own text (%s)",
		wire.BytesPerToken, text.Number(family.Tools), overheadBasis(c.Route.Target))
	add(len(c.Refills()) > 1, "AWS does not publish how quota refills: this is the worst of sliding, fixed and bucket")
	add(len(c.Refills()) == 1 && c.Metered(), "quota refills by the %s rule, which AWS does not confirm",
		c.Service.Refill)
	if l := c.Service.Latency; l != nil {
		add(true, "latency (%s) is %s, whatever the load", l.Source, describeLatency(l))
	}
	if f := c.Route.Fallback; f != nil {
		add(f.Latency != nil, "the fallback's latency is %s", describeLatency(cmp.Or(f.Latency, &schema.Latency{})))
		add(len(c.Pools()) == 1, "the fallback has the main route's model, routing and Region, "+
			"and so draws on the same quotas and shares its trouble")
		add(len(c.Pools()) > 1, "the fallback gives the same answers as the main route, and shares none of its trouble")
	}
	add(true, "an answer that is not cut passes the content rule as service.answer does")
	add(c.Task.Validation.Duration > 0 && !subject.IsProcess(),
		"the content check takes %v, in the envelope that stands in and in Task.Check", c.Task.Validation)
	add(!c.TellsIntake(), "the service is not told {deadlineMs}, so its clock starts at the request, "+
		"and time in a queue before that is not tested")
	add(c.Task.Overhead.Duration > 0, "each task spends %v outside the model before the subject gets it",
		c.Task.Overhead)
	add(subject.Clock().Waits(), "a seed does not repeat exactly: the clock was %v", subject.Clock())
	add(subject.IsProcess() && !subject.Clock().Waits(),
		"the subject ran on a virtual clock, on which computing takes no time. The seed does not set its own random choices")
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
