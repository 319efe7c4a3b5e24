package gate

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/release/evidence"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

const (
	measuredOrAccepted = "measured, or accepted"
	measureOrAccept    = `measure them (cutoff import), or add to the charter: acceptAssumptions: "why these are good enough"`
)

// checkQuotas holds a rate that rests on the wrong limits, or on figures that nobody measured or accepted.
func (a *assessor) checkQuotas(checked time.Time) {
	c := a.charter
	var assumed, absent []string
	for _, q := range evidence.Quotas(c, checked) {
		if q.Foreign != "" {
			a.add("quota", verdict.Unverified, "the route's own", fmt.Sprintf("%s is for %s: %q",
				q.Field, q.Foreign, q.Name),
				"remove "+q.Field+" and run cutoff import quotas; if it does govern this route, remove only its name")
		}
		switch {
		case q.Stale != "":
			assumed = append(assumed, q.Field+" ("+q.Stale+")")
		// Every on-demand route has a limit on tokens, so "none" for that needs accepting.
		case q.Value != nil && !q.Measured(), q.None && q.Kind == "tpm":
			assumed = append(assumed, q.Field)
		case q.None:
			absent = append(absent, q.Field)
		}
	}
	assumed = append(assumed, assumedLatencies(c)...)

	outcome := verdict.Pass
	observed := "no figure is assumed"
	if len(assumed) > 0 && c.AcceptAssumptions != "" {
		observed = "accepted: " + strings.Join(assumed, ", ")
	} else if len(assumed) > 0 {
		outcome = verdict.Unverified
		observed = "not measured: " + strings.Join(assumed, ", ")
	}
	if len(absent) > 0 {
		observed += "; assumed not to apply: " + strings.Join(absent, ", ")
	}
	a.add("assumptions", outcome, measuredOrAccepted, observed, measureOrAccept)
}

func assumedLatencies(c *schema.Charter) (names []string) {
	for _, route := range c.Routes() {
		// A main route with no latency at all is a gap of its own.
		missing := route.Latency == nil && route.Name != wire.MainRoute
		if missing || route.Latency != nil && route.Latency.Source != "measured" {
			names = append(names, route.LatencyField)
		}
	}
	return names
}

// checkAges holds a quota that has grown too old since the check.
func (j *judgement) checkAges(c *schema.Charter, checked, now time.Time) {
	then := evidence.Quotas(c, checked)
	for _, q := range evidence.Quotas(c, now) {
		if q.Stale != "" && !slices.Contains(then, q) && c.AcceptAssumptions == "" {
			j.add("quota age", verdict.Unverified, measuredOrAccepted, fmt.Sprintf("not measured: %s (%s)",
				q.Field, q.Stale), measureOrAccept)
		}
	}
}
