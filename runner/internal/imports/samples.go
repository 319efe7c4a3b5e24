package imports

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/saved"
	"github.com/cutoff/cutoff/runner/internal/table"
)

const (
	maxSamples = 20_000_000
	maxTokens  = 100_000_000
	maxLatency = 24 * time.Hour
)

// Sample is one successful reply. Input counts cache writes, and is negative if unknown.
type Sample struct {
	Latency       time.Duration
	Input, Output int32
}

// Samples is what a latency model is fitted to.
type Samples struct {
	Kept []Sample
	// LeftOut counts the other records by cause.
	LeftOut map[string]int
	// Assumed is set if any sample is not a measurement of the route's model.
	Assumed bool
	Notes   Notes
}

func (s *Samples) leaveOut(cause string) {
	if s.LeftOut == nil {
		s.LeftOut = map[string]int{}
	}
	s.LeftOut[cause]++
}

func (s *Samples) keep(sample Sample) error {
	if len(s.Kept) == maxSamples {
		return fmt.Errorf("there are more than %d samples: use a shorter period", maxSamples)
	}
	s.Kept = append(s.Kept, sample)
	return nil
}

// SampleFormat settles what a file of timings leaves open. Each field is the flag of its name.
type SampleFormat struct {
	LatencyColumn, InputColumn, OutputColumn, Unit, Decimal string
	// Model picks rows where the file names their model.
	Model string
}

const (
	latencyField = iota
	outputField
	inputField
	cacheWriteField
	modelField
	errorField
	statusField
)

func (f SampleFormat) spec() table.Spec {
	// nested adds the places of a field in a Converse reply, bare or within a log record.
	nested := func(path string, names ...string) []string {
		return append(names, path, "body."+path, "response."+path)
	}
	var latencies []string
	vague := []string{"latency", "duration", "elapsed", "response time", "end to end latency", "e2e latency", "invocation latency", "total time"}
	for _, name := range vague {
		for suffix := range unitNames {
			latencies = append(latencies, name+" "+suffix)
		}
	}
	return table.Spec{Decimal: f.Decimal, DecimalOption: "--decimal", Fields: []table.Field{
		latencyField: {
			What: "the latency", Option: "--latency-column", Column: f.LatencyColumn, Required: true,
			Names: nested("metrics.latencyMs", append(latencies, "output.outputBodyJson.metrics.latencyMs")...), Fallbacks: vague,
		},
		outputField: {
			What: "the output tokens", Option: "--output-column", Column: f.OutputColumn, Required: true,
			Names:     nested("usage.outputTokens", "output tokens", "number output tokens", "output token count", "output.outputTokenCount", "completion tokens", "generated tokens", "response tokens", "output length"),
			Fallbacks: []string{"output"},
		},
		inputField: {
			What: "the input tokens", Option: "--input-column", Column: f.InputColumn,
			Names: nested("usage.inputTokens", "input tokens", "number input tokens", "input token count", "input.inputTokenCount", "prompt tokens", "context tokens", "request tokens", "input length"),
		},
		cacheWriteField: {What: "the cache writes", Names: nested("usage.cacheWriteInputTokens", "cache write tokens", "cache write input tokens", "input.cacheWriteInputTokenCount")},
		modelField:      {What: "the model", Names: []string{"model id"}, Fallbacks: []string{"model", "model name"}},
		errorField:      {What: "the error", Names: []string{"error code"}, Fallbacks: []string{"error"}},
		statusField:     {What: "the status", Names: []string{"status code"}, Fallbacks: []string{"status"}},
	}}
}

var unitNames = map[string]time.Duration{
	"s": time.Second, "sec": time.Second, "secs": time.Second, "seconds": time.Second,
	"ms": time.Millisecond, "millis": time.Millisecond, "milliseconds": time.Millisecond,
	"us": time.Microsecond, "microseconds": time.Microsecond, "ns": time.Nanosecond,
}

// unitOf reads the unit that ends a column's name, as in latency_ms, latencyMs or Latency (s).
func unitOf(column string) time.Duration {
	folded := table.Fold(column)
	for name, unit := range unitNames {
		stem, ok := strings.CutSuffix(folded, name)
		if ok && slices.ContainsFunc([]string{"latency", "duration", "elapsed", "time"}, func(end string) bool { return strings.HasSuffix(stem, end) }) {
			return unit
		}
	}
	return 0
}

// Read adds the successful replies in a CSV or JSON file of timings.
func (s *Samples) Read(name string, src io.Reader, format SampleFormat) error {
	if format.Unit != "" && unitNames[format.Unit] == 0 {
		return fmt.Errorf("--unit is %q: want s, ms, us or ns", format.Unit)
	}
	r, err := table.NewReader(name, src, format.spec())
	if err != nil {
		return err
	}
	rows := sampleReader{Reader: r, unit: unitNames[format.Unit]}
	wanted, _ := splitID(format.Model)
	models := map[string]int{}
	before, lastLine, untimed := len(s.Kept), 0, error(nil)
	for r.Next() {
		model, _ := splitID(r.Text(modelField))
		if model = strings.ToLower(model); models[model] > 0 || len(models) < 1000 {
			models[strings.Clone(model)]++
		}
		switch {
		case model != "" && wanted != "" && !strings.EqualFold(model, wanted):
			s.leaveOut("another model")
		case rows.failed():
			s.leaveOut(failure(r.Text(errorField), r.Text(statusField)))
		case r.Text(latencyField) == "":
			if s.leaveOut("no latency"); untimed == nil {
				untimed = r.Faultf(latencyField, "")
			}
		default:
			sample, err := rows.sample()
			if err = cmp.Or(err, s.keep(sample)); err != nil {
				return err
			}
			lastLine = r.Line()
		}
	}
	unnamed := models[""]
	delete(models, "")
	switch none := len(s.Kept) == before; {
	case r.Err() != nil:
		return r.Err()
	case endsWithTotal(s.Kept[before:]):
		return fmt.Errorf("%s:%d: this row is the total of those above it: remove it", name, lastLine)
	case none && untimed != nil:
		return untimed
	case none && len(models) > 0 && models[strings.ToLower(wanted)] == 0 && wanted != "":
		return fmt.Errorf("%s: no row is of %s; --model picks one of %s", name, wanted, tally(models, strconv.Quote))
	case none:
		return fmt.Errorf("%s: it has no successful reply%s", name, leftOut(s.LeftOut))
	case wanted == "" && len(models) > 1:
		return fmt.Errorf("%s: the rows are of several models; --model picks one of %s", name, tally(models, strconv.Quote))
	case unnamed > 0:
		s.Notes.add("%s names no model in %s, so the route's is taken", name, some(unnamed, "row"))
	}
	return nil
}

// endsWithTotal spots a spreadsheet's last row, which would pass for one very long reply.
func endsWithTotal(samples []Sample) bool {
	if len(samples) < minSamples {
		return false
	}
	var seconds, output float64
	for _, s := range samples[:len(samples)-1] {
		seconds, output = seconds+s.Latency.Seconds(), output+float64(s.Output)
	}
	last := samples[len(samples)-1]
	return float64(last.Output) == output && math.Abs(last.Latency.Seconds()/seconds-1) < 0.01
}

// tally lists the commonest keys with their counts.
func tally(counts map[string]int, spell func(string) string) string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(counts[b]-counts[a], cmp.Compare(a, b)) })
	keys = keys[:min(len(keys), 8)]
	for i, key := range keys {
		keys[i] = fmt.Sprintf("%s (%d)", spell(key[:min(len(key), 100)]), counts[key])
	}
	return strings.Join(keys, ", ")
}

type sampleReader struct {
	*table.Reader
	// unit is the user's, or else that of the column once it is seen.
	unit    time.Duration
	checked bool
}

func (r *sampleReader) failed() bool {
	switch strings.ToLower(r.Text(errorField)) {
	// LLMPerf's -100 marks an answer that was shorter than it asked for, but whole.
	case "", "0", "false", "no", "none", "null", "nan", "n/a", "na", "-", "-100", "-100.0":
	default:
		return true
	}
	return !slices.Contains([]string{"", "200", "200.0", "ok", "success", "succeeded", "completed"}, strings.ToLower(r.Text(statusField)))
}

func (r *sampleReader) sample() (sample Sample, err error) {
	if sample.Latency, err = r.latency(); err != nil {
		return sample, err
	}
	counts := [...]int{outputField: 0, inputField: -1, cacheWriteField: 0}
	for field := outputField; field <= cacheWriteField; field++ {
		if field == outputField || r.Text(field) != "" {
			if counts[field], err = r.Count(field, maxTokens); err != nil {
				return sample, err
			}
		}
	}
	if sample.Output, sample.Input = int32(counts[outputField]), int32(counts[inputField]); sample.Input >= 0 {
		sample.Input += int32(counts[cacheWriteField])
	}
	return sample, nil
}

func (r *sampleReader) latency() (time.Duration, error) {
	text, column := r.Text(latencyField), r.Column(latencyField)
	if !r.checked {
		named := unitOf(column)
		if named != 0 && r.unit != 0 && named != r.unit {
			return 0, r.Errorf("--unit contradicts the name of column %q", column)
		}
		r.unit, r.checked = cmp.Or(r.unit, named), true
	}
	var latency float64
	if strings.HasSuffix(text, "s") {
		spelt, err := time.ParseDuration(strings.ReplaceAll(text, " ", ""))
		if err != nil {
			return 0, r.Faultf(latencyField, "is not a duration such as 1.5s")
		}
		latency = float64(spelt)
	} else {
		whole, fraction, err := r.Digits(latencyField)
		if err != nil {
			return 0, err
		} else if r.unit == 0 {
			return 0, r.Faultf(latencyField, "has no unit: give --unit s or --unit ms")
		}
		number, _ := strconv.ParseFloat(whole+"."+fraction, 64) // too many digits give infinity, which is refused below
		latency = number * float64(r.unit)
	}
	if latency < float64(time.Millisecond) || latency > float64(maxLatency) {
		return 0, r.Faultf(latencyField, "is not from 1 ms to %v, as a model's reply is: check the unit, or remove the row", maxLatency)
	}
	return time.Duration(math.Round(latency)), nil
}

// AddRun adds the replies in a run's ledgers, late ones too, on the route or on
// its fallback. Revision is the charter's, if there is one.
func (s *Samples) AddRun(run saved.Run, fallback bool, revision string) error {
	totals, err := ledger.Replay{Visit: func(h *ledger.History) error {
		for i, a := range h.Attempts {
			switch r := a.Response; {
			case a.Request.Fallback != fallback:
				s.leaveOut("another route")
			case r == nil:
				s.leaveOut(noReply)
			case r.Error != "":
				s.leaveOut(failure(r.Error))
			case r.Usage == nil || h.Sends[i].Took <= 0:
				s.leaveOut("no usage or no latency")
			default:
				if err := s.keep(Sample{h.Sends[i].Took, int32(min(r.Usage.Input+r.Usage.CacheWrite, maxTokens)), int32(min(r.Usage.Output, maxTokens))}); err != nil {
					return err
				}
			}
		}
		return nil
	}}.Files(run.Ledgers...)
	if err != nil {
		return err
	}
	if run.Simulated && !s.Assumed {
		s.Assumed = true
		s.Notes.add("run %q was simulated, so the fit only repeats what its charter assumed", run.Name)
	}
	if slices.ContainsFunc(totals.Revisions, func(r string) bool { return revision != "" && r != revision }) {
		s.Notes.add("run %q was under revisions %q, and the charter's is %s: check that the model was the same", run.Name, totals.Revisions, revision)
	}
	return nil
}

// The causes that leave the slowest replies out.
const (
	noReply  = "no reply"
	timedOut = "a timeout"
)

var timeout = regexp.MustCompile(`(?i)timed?[ _-]?out|deadline|\b(408|504)\b`)

// failure gives the cause of leaving out a reply, from its error and status.
func failure(texts ...string) string {
	if slices.ContainsFunc(texts, timeout.MatchString) {
		return timedOut
	}
	return "an error"
}
