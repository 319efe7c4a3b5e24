package awsdata

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/calllog"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// counter is something that both CloudWatch and a ledger count.
type counter int

const (
	invocations counter = iota
	throttles
	clientErrors
	serverErrors
	inputTokens
	outputTokens
	cacheReads
	cacheWrites
	quotaUnits
	counters
)

var metricNames = [counters]string{
	"Invocations", "InvocationThrottles", "InvocationClientErrors", "InvocationServerErrors", "InputTokenCount",
	"OutputTokenCount", "CacheReadInputTokenCount", "CacheWriteInputTokenCount", "EstimatedTPMQuotaUsage",
}

// MetricNames lists the CloudWatch metrics that a ledger has a counterpart of.
func MetricNames() []string { return slices.Clone(metricNames[:]) }

// MetricModelID is the ModelId under which CloudWatch counts calls to a model on the wire.
func MetricModelID(model string) string {
	_, id, ok := strings.Cut(model, ":application-inference-profile/")
	if ok {
		return id
	}
	return model
}

// CompareOptions say which attempts the metrics are of.
type CompareOptions struct {
	// Model is the ID on the wire, if it is known.
	Model string
	// Route names the route whose attempts count.
	Route string
	// Period is needed if neither the query nor the timestamps show it.
	Period time.Duration
}

// Comparison sets CloudWatch's counters beside a ledger's. Neither is adjusted to the other.
type Comparison struct {
	Format  string        `json:"format"`
	Version int           `json:"version"`
	Period  time.Duration `json:"periodNs"`
	// Start and End bound the windows that are compared.
	Start time.Time `json:"start,omitzero"`
	End   time.Time `json:"end,omitzero"`
	// Attempts counts the ledger's sends within those, and Outside the rest.
	Attempts int `json:"attempts"`
	Outside  int `json:"outside"`
	// Complete is false if data is missing, or if nothing could be compared.
	Complete    bool       `json:"complete"`
	Metrics     []Compared `json:"metrics"`
	FirstTokens []*Timed   `json:"firstTokens,omitempty"`
	Windows     []Window   `json:"windows"`
	Notes       Notes      `json:"notes"`
}

// Compared is one series over all the windows.
type Compared struct {
	Metric     string            `json:"metric"`
	ID         string            `json:"id"`
	Dimensions map[string]string `json:"dimensions,omitempty"`
	Pair
	// Differing counts the windows in which the two disagree.
	Differing int `json:"differing"`
	// Why gives what could account for that. It proves no cause.
	Why Notes `json:"why"`
}

// Pair is two counts of one thing. Service is nil where CloudWatch has no datapoint.
type Pair struct {
	Service *float64 `json:"service"`
	Ledger  int64    `json:"ledger"`
}

func (p Pair) excess() float64 { return *cmp.Or(p.Service, new(0.0)) - float64(p.Ledger) }

// Window is one period. An attempt counts in the period of its send.
type Window struct {
	Start    time.Time `json:"start"`
	Attempts int       `json:"attempts"`
	// Unknown counts the attempts with no observed outcome or usage.
	Unknown int `json:"unknown"`
	// Counts has a pair for each of the comparison's metrics.
	Counts []Pair `json:"counts"`
}

// sent is the ledger's account of some attempts.
type sent struct {
	counts [counters]int64
	// leaving is the part of counts whose replies came in a later window, and arriving what came from earlier ones.
	leaving, arriving [counters]int64
	attempts, unknown int
	// held is the reservations of the unknown attempts.
	held int64
	// firstTokens has the milliseconds of each stream that was whole, as CloudWatch does.
	firstTokens []float64
}

func (s *sent) add(other *sent) {
	for c := range counters {
		s.counts[c] += other.counts[c]
		s.leaving[c] += other.leaving[c]
		s.arriving[c] += other.arriving[c]
	}
	s.attempts += other.attempts
	s.unknown += other.unknown
	s.held += other.held
}

func account(a ledger.Attempt) (s sent) {
	r := a.Response
	s.attempts = 1
	if r == nil || r.Usage == nil {
		s.unknown = 1
		s.held = a.Request.Reserved
	} else {
		u := r.Usage
		s.counts = [counters]int64{
			inputTokens:  u.Input,
			outputTokens: u.Output,
			cacheReads:   u.CacheRead,
			cacheWrites:  u.CacheWrite,
			quotaUnits:   u.Units,
		}
	}
	switch {
	case r == nil || r.Status == 0:
	case r.Error == "ThrottlingException":
		s.counts[throttles] = 1
	case r.Status >= 500:
		s.counts[serverErrors] = 1
	case r.Status >= 400:
		s.counts[clientErrors] = 1
	default:
		s.counts[invocations] = 1
	}
	return s
}

// grid is the windows, in Unix seconds.
type grid struct{ period, offset int64 }

func (g grid) floor(second int64) int64 {
	return second - ((second-g.offset)%g.period+g.period)%g.period
}

// CompareMetrics aligns the ledgers' attempts with the windows of the metrics.
func CompareMetrics(m *Metrics, ledgers []string, options CompareOptions) (*Comparison, error) {
	c := &Comparison{
		Format:   "cutoff-metrics",
		Version:  1,
		Complete: len(m.Incomplete) == 0,
		Windows:  []Window{},
		Notes:    append(Notes{}, m.Incomplete...),
	}
	series := c.choose(m, options.Model)
	all := slices.Clone(series)
	for _, timed := range c.FirstTokens {
		all = append(all, timed.series)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("no series is the Sum of one of %s for this route: "+
			"give the query with --query, since results do not name their metric\n%s",
			metricNames, strings.Join(c.Notes, "\n"))
	}
	points := map[int64]bool{}
	for _, s := range all {
		for second := range s.Points {
			points[second] = true
		}
	}
	times := slices.Sorted(maps.Keys(points))
	g, err := c.align(all, times, m.Start, options.Period)
	if err != nil {
		return nil, err
	}
	windows, totals, err := tallyLedgers(ledgers, g, cmp.Or(options.Route, ledger.MainRoute))
	if err != nil {
		return nil, err
	}
	for _, name := range totals.Partial {
		c.Notes.add("%s goes on from a rotated file that was not given, so its first window may lack attempts", name)
	}
	for _, name := range totals.Torn {
		c.Notes.add("%s ends in a torn line, which was dropped", name)
	}

	// Only windows that both sides cover are compared.
	start := g.floor(totals.First.Unix())
	end := g.floor(totals.Last.Unix()) + g.period
	switch {
	case !m.Start.IsZero() && !m.End.IsZero():
		start = max(start, g.floor(m.Start.Unix()))
		end = min(end, g.floor(m.End.Unix()-1)+g.period)
	case len(times) > 0:
		start = max(start, times[0])
		end = min(end, times[len(times)-1]+g.period)
	}
	for _, second := range times {
		windows[second] = cmp.Or(windows[second], &sent{})
	}
	c.fill(series, windows, start, end)
	if c.Attempts == 0 {
		c.Complete = false
		c.Notes.add("no attempt falls in the metrics' windows: the ledger runs from %s to %s",
			totals.First.UTC().Format(time.RFC3339), totals.Last.UTC().Format(time.RFC3339))
	} else if c.Outside > 0 {
		c.Notes.add("%s fell outside the metrics' windows, and so outside the comparison",
			text.BareCount(c.Outside, "attempt"))
	}
	if len(times) == 0 {
		c.Complete = false
		c.Notes.add("CloudWatch returned no datapoint at all, which is also how it answers a wrong ModelId or Region")
	}
	return c, nil
}

func (c *Comparison) choose(m *Metrics, model string) (chosen []*Series) {
	assumed := false
	for _, s := range m.Series {
		counter, ok := s.counter()
		id := s.model()
		switch {
		case id != "" && model != "" && calllog.ModelID(id) != calllog.ModelID(model):
			c.Notes.add("%q is not compared: its ModelId is %q, and the route's is %s", s.ID, id, MetricModelID(model))
		case id != MetricModelID(id) && len(s.Points) == 0:
			c.Notes.add("%q is not compared: CloudWatch knows an application profile by its bare ID, "+
				"so query the ModelId %q", s.ID, MetricModelID(id))
		case s.timed() != nil:
			c.FirstTokens = append(c.FirstTokens, s.timed())
			c.checkStatus(s)
		case !ok:
			c.Notes.add("%q is not compared: it is not the Sum of a counter that a ledger keeps",
				cmp.Or(s.Metric, s.Label, s.ID))
		default:
			chosen = append(chosen, s)
			assumed = assumed || s.Dimensions == nil
			c.Metrics = append(c.Metrics, Compared{
				Metric:     metricNames[counter],
				ID:         s.ID,
				Dimensions: s.Dimensions,
				Why:        Notes{},
			})
			c.checkStatus(s)
		}
	}
	if assumed {
		c.Notes.add("a result does not echo its query, so each is taken to be a Sum for the route's ModelId: " +
			"--query has that checked")
	}
	return chosen
}

func (c *Comparison) checkStatus(s *Series) {
	if s.Status != "Complete" {
		c.Complete = false
		c.Notes.add("%q is incomplete: its status is %q", s.ID, cmp.Or(s.Status, "missing"))
	}
}

func (c *Comparison) align(series []*Series, times []int64, start time.Time, period time.Duration) (grid, error) {
	for _, s := range series {
		period = cmp.Or(period, s.Period)
		if s.Period != 0 && s.Period != period {
			return grid{}, fmt.Errorf("%q has a period of %v, not %v: compare one period at a time",
				s.ID, s.Period, period)
		}
	}
	if period == 0 {
		// Idle periods are absent, so only neighbours a minute apart prove the period.
		proven := len(times) < 2
		for i := 1; i < len(times); i++ {
			proven = proven || times[i]-times[i-1] == 60
		}
		period = time.Minute
		if !proven {
			return grid{}, errors.New("the timestamps do not show the period: give --period or --query")
		} else if len(times) == 1 {
			c.Notes.add("one timestamp cannot show the period, which is taken to be 60 s: --period gives another")
		}
	}
	if period < time.Second || period%time.Second != 0 {
		return grid{}, fmt.Errorf("the period is %v: want whole seconds", period)
	}
	g := grid{period: int64(period / time.Second)}
	c.Period = period
	if len(times) > 0 {
		g.offset = times[0]
	} else if !start.IsZero() {
		g.offset = start.Truncate(time.Minute).Unix()
	}
	if i := slices.IndexFunc(times, func(second int64) bool { return g.floor(second) != second }); i >= 0 {
		return grid{}, fmt.Errorf("the datapoint at %s is not a whole number of %v periods after the first: "+
			"check --period, and export all series from one start",
			time.Unix(times[i], 0).UTC().Format(time.RFC3339), period)
	}
	return g, nil
}

func tallyLedgers(ledgers []string, g grid, route string) (map[int64]*sent, *ledger.Totals, error) {
	windows := map[int64]*sent{}
	window := func(at time.Time) *sent {
		start := g.floor(at.Unix())
		if windows[start] == nil {
			windows[start] = &sent{}
		}
		return windows[start]
	}
	totals, err := ledger.Replay{Visit: func(h *ledger.History) error {
		for i, a := range h.Attempts {
			if a.Request.Route != route {
				continue
			}
			s := account(a)
			send := h.Sends[i]
			from := window(send.Time)
			to := window(send.Time.Add(send.Took))
			if from != to {
				s.leaving = s.counts
				to.add(&sent{arriving: s.counts})
			}
			from.add(&s)
			if r := a.Response; r != nil && r.Error == "" && r.FirstToken > 0 {
				from.firstTokens = append(from.firstTokens, r.FirstToken.Seconds()*1000)
			}
		}
		return nil
	}}.Files(ledgers...)
	return windows, totals, err
}

func (c *Comparison) fill(series []*Series, windows map[int64]*sent, start, end int64) {
	var total sent
	for _, second := range slices.Sorted(maps.Keys(windows)) {
		s := windows[second]
		if second < start || second >= end {
			c.Outside += s.attempts
			continue
		}
		total.add(s)
		for _, timed := range c.FirstTokens {
			timed.add(second, s.firstTokens)
		}
		w := Window{Start: time.Unix(second, 0).UTC(), Attempts: s.attempts, Unknown: s.unknown}
		for i, one := range series {
			metric := &c.Metrics[i]
			pair := Pair{Ledger: s.counts[metric.counter()]}
			if value, ok := one.Points[second]; ok {
				pair.Service = &value
				metric.Service = new(*cmp.Or(metric.Service, new(0.0)) + value)
			}
			metric.Ledger += pair.Ledger
			if pair.excess() != 0 {
				metric.Differing++
			}
			w.Counts = append(w.Counts, pair)
		}
		c.Windows = append(c.Windows, w)
	}
	c.Attempts = total.attempts
	if start < end {
		c.Start = time.Unix(start, 0).UTC()
		c.End = time.Unix(end, 0).UTC()
	}
	for i, s := range series {
		c.Metrics[i].explain(&total, s.Status == "Complete")
	}
}

func (m *Compared) counter() counter { return counter(slices.Index(metricNames[:], m.Metric)) }
