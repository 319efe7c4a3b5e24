package awsdata

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/text"
)

// explain lists what could account for a difference, and how much of it.
func (m *Compared) explain(total *sent, complete bool) {
	c := m.counter()
	excess := m.excess()
	why := &m.Why
	if c == quotaUnits {
		defer why.add("it is an estimate of settled usage, without the reservations that cause throttling, " +
			"so it can look low during throttles")
	}
	if m.Differing == 0 {
		return
	}
	if !complete {
		why.add("CloudWatch's data is incomplete")
	}
	if crossing := max(total.leaving[c], total.arriving[c]); crossing > 0 && (excess == 0 || m.Differing > 1 ||
		total.leaving[c] != total.arriving[c]) {
		why.add("%d of the ledger's count was sent in one window and answered in another, "+
			"where CloudWatch may count it", crossing)
	} else if excess == 0 {
		why.add("the totals agree, so the two clocks may differ")
	}
	switch {
	case excess > 0:
		m.explainExcess(total)
	case excess == 0:
	case m.Service == nil:
		why.add("CloudWatch has no datapoint: check the ModelId and Region, and allow some minutes for it to arrive")
	case c == throttles || c == clientErrors || c == serverErrors:
		why.add("errors raised before the model is known, or by a gateway, are missing from a ModelId series")
	default:
		why.add("the latest datapoints may not have arrived, or the series may be of a narrower dimension " +
			"or one of several tiers")
	}
}

func (m *Compared) explainExcess(total *sent) {
	c := m.counter()
	why := &m.Why
	// A server error has unknown usage, but its outcome is known.
	room := int64(total.attempts) - total.counts[invocations] - total.counts[throttles] - total.counts[clientErrors] - total.counts[serverErrors]
	if c >= inputTokens {
		room = total.held
		if room > 0 {
			why.add("%s had UNKNOWN usage, which the ledger does not count; %d units were reserved",
				text.BareCount(total.unknown, "attempt"), room)
		}
	} else if room > 0 {
		why.add("%s had no observed outcome, which the service may have counted here", text.BareCount(room, "attempt"))
	}
	if failed := total.counts[clientErrors] + total.counts[serverErrors]; c == invocations && failed > 0 {
		room += failed
		why.add("%s ended in an error, and AWS's pages disagree on whether Invocations counts those",
			text.BareCount(failed, "attempt"))
	}
	if rest := m.excess() - float64(room+max(total.arriving[c]-total.leaving[c], 0)); rest > 0 {
		why.add("at least %s is not accounted for by this ledger: look for other consumers of the model, "+
			"a missing worker's ledger, or a gateway that resends", figure(&rest))
	}
}

// maxWindowRows keeps the report of a long export readable. JSON has every window.
const maxWindowRows = 60

// Report shows the totals with their explanations, and then the windows.
func (c *Comparison) Report() string {
	var page strings.Builder
	if len(c.Windows) > 0 {
		fmt.Fprintf(&page, "CloudWatch beside %s, from %s to %s, in windows of %v\n\n",
			text.BareCount(c.Attempts, "attempt"), c.Start.Format(time.RFC3339), c.End.Format(time.RFC3339), c.Period)
		c.writeMetrics(&page)
		c.writeWindows(&page)
		for _, timed := range c.FirstTokens {
			timed.write(&page)
		}
	}
	c.Notes.write(&page)
	return page.String()
}

func (c *Comparison) writeMetrics(page *strings.Builder) {
	for _, m := range c.Metrics {
		fmt.Fprintf(page, "%s (%s): CloudWatch %s, ledger %d",
			m.Metric, text.Quoted(m.ID), cmp.Or(count(m.Service), "no datapoint"), m.Ledger)
		if excess := m.excess(); m.Service != nil && excess != 0 {
			fmt.Fprintf(page, ", %s %s",
				figure(new(math.Abs(excess))), map[bool]string{true: "more", false: "fewer"}[excess > 0])
		}
		fmt.Fprintf(page, "; %d of %d windows differ\n", m.Differing, len(c.Windows))
		for _, why := range m.Why {
			fmt.Fprintf(page, "  %s\n", why)
		}
	}
}

func (c *Comparison) writeWindows(page *strings.Builder) {
	page.WriteString("\nCloudWatch / ledger by window; - is no datapoint, and * a difference\n")
	row := []string{"UTC", "sent", "unknown"}
	for _, m := range c.Metrics {
		row = append(row, m.Metric)
	}
	rows := [][]string{row}
	shown := 0
	for _, w := range c.Windows {
		row := []string{w.Start.Format("01-02 15:04:05"), fmt.Sprint(w.Attempts), fmt.Sprint(w.Unknown)}
		differs := false
		for _, pair := range w.Counts {
			cell := fmt.Sprintf("%s / %d", cmp.Or(count(pair.Service), "-"), pair.Ledger)
			if pair.excess() != 0 {
				cell += " *"
				differs = true
			}
			row = append(row, cell)
		}
		if shown < maxWindowRows && (differs || len(c.Windows) <= maxWindowRows) {
			shown++
			rows = append(rows, row)
		}
	}
	page.WriteString(text.Columns(rows, 2))
	if shown < len(c.Windows) {
		fmt.Fprintf(page, "These are the first %d that differ; --json has all %d.\n", shown, len(c.Windows))
	}
	page.WriteString("\n")
}

func count(value *float64) string {
	if value == nil {
		return ""
	}
	return figure(value)
}
