package awsdata

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/calllog"
	"github.com/cutoff/cutoff/runner/internal/text"
)

// maxModels bounds the names that are kept for a message.
const maxModels = 1000

const noTokens = "no output tokens"

// SampleFormat settles what a file of timings leaves open. Each field is the flag of its name.
type SampleFormat struct {
	LatencyColumn, InputColumn, OutputColumn, CacheReadColumn, CacheWriteColumn, ModelColumn string
	FirstTokenColumn, Unit, Decimal, Cached                                                  string
	// Model picks rows where the file names their model.
	Model string

	// profile is another name under which Model is called.
	profile string
}

func (f SampleFormat) open(name string, src io.Reader) (*calllog.Reader, error) {
	flag := func(name, value string) calllog.Setting { return calllog.Setting{Value: value, Option: "--" + name} }
	return calllog.NewReader(name, src, calllog.Format{
		Model: flag("model-column", f.ModelColumn), Input: flag("input-column",
			f.InputColumn), Output: flag("output-column", f.OutputColumn),
		CacheRead: flag("cache-read-column", f.CacheReadColumn), CacheWrite: flag("cache-write-column",
			f.CacheWriteColumn),
		Cached: flag("cached", f.Cached), Decimal: flag("decimal", f.Decimal), MaxTokens: maxTokens,
	}, latencyColumn(f.LatencyColumn), firstTokenColumn(f.FirstTokenColumn))
}

// timings reads one file into samples.
type timings struct {
	*calllog.Reader
	samples *Samples
	name    string
	// unit is the user's, or else that of the column once it is seen.
	unit    time.Duration
	checked bool

	wanted, profile string
	models          map[string]int
	// before is how many samples earlier files gave.
	before, lastLine int
	// unnamed are the indexes of the samples that name no model.
	unnamed []int
	// lacking is the fault of the first row that has no latency or no tokens.
	lacking error
	waits   []wait
}

// A wait is a call that gave no reply, and the cause of leaving it out unless it outlasted every reply.
type wait struct {
	took  time.Duration
	cause string
}

// Read adds the successful replies in a CSV or JSON file of timings.
func (s *Samples) Read(name string, src io.Reader, format SampleFormat) error {
	if format.Unit != "" && unitNames[format.Unit] == 0 {
		return fmt.Errorf("--unit is %q: want s, ms, us or ns", format.Unit)
	}
	r, err := format.open(name, src)
	if err != nil {
		return err
	}
	t := timings{
		Reader: r, samples: s, name: name, unit: unitNames[format.Unit], models: map[string]int{}, before: len(s.Kept),
		wanted: unrouted(calllog.ModelID(format.Model)), profile: unrouted(calllog.ModelID(format.profile)),
	}
	for err == nil && r.Next() {
		err = t.addRow()
	}
	err = cmp.Or(err, r.Err())
	if err != nil {
		return err
	}
	return t.finish()
}

func (t *timings) addRow() error {
	model := unrouted(t.Model())
	if model != "" && model == t.profile {
		model = t.wanted
	}
	if model != "" && (t.models[model] > 0 || len(t.models) < maxModels) {
		t.models[model]++
	}
	switch {
	case model != "" && t.wanted != "" && model != t.wanted:
		t.samples.leaveOut("another model")
	case t.Failed():
		t.addWait(failure(t.TimedOut()))
	case t.Wraps():
		t.samples.leaveOut("a span around calls")
	case t.FromCache():
		t.samples.leaveOut("a cache hit")
	case t.NoOutput():
		t.addUnanswered(model)
	case t.Text(latencyField) == "":
		t.lack(latencyField)
		t.samples.leaveOut("no latency")
	default:
		return t.addSample(model)
	}
	return nil
}

func (t *timings) lack(field int) {
	if t.lacking == nil && t.Text(field) == "" {
		t.lacking = t.Faultf(field, "")
	}
}

// addUnanswered takes a row with no output: a tracer's own span, or a call that failed unmarked.
func (t *timings) addUnanswered(model string) {
	t.lack(latencyField)
	t.lack(calllog.Output)
	if model == "" {
		t.samples.leaveOut(noTokens)
	} else {
		t.addWait(noTokens)
	}
}

func (t *timings) addWait(cause string) {
	if cause != timedOut && t.Text(latencyField) != "" && len(t.waits) < maxSamples {
		took, err := t.latency()
		if err == nil {
			t.waits = append(t.waits, wait{took, cause})
			return
		}
	}
	t.samples.leaveOut(cause)
}

func (t *timings) addSample(model string) error {
	latency, err := t.latency()
	if err != nil {
		return err
	}
	firstToken, err := t.firstToken(latency)
	if err != nil {
		return err
	}
	u, err := t.Usage()
	if err != nil {
		return err
	}
	if u.Input >= 0 {
		u.Input += u.CacheWrite
	}
	if model == "" {
		t.unnamed = append(t.unnamed, len(t.samples.Kept))
	}
	t.lastLine = t.Line()
	return t.samples.keep(Sample{latency, int32(u.Input), int32(u.Output), firstToken})
}

// leaveOutUnnamed drops the rows with no model from a file that names models: they may be of any, or no calls.
func (t *timings) leaveOutUnnamed() {
	if len(t.models) == 0 {
		return
	}
	named := t.samples.Kept[:0]
	for i, sample := range t.samples.Kept {
		if len(t.unnamed) > 0 && t.unnamed[0] == i {
			t.unnamed = t.unnamed[1:]
			t.samples.leaveOut("no model")
		} else {
			named = append(named, sample)
		}
	}
	t.samples.Kept = named
}

func (t *timings) finish() error {
	t.leaveOutUnnamed()
	kept := t.samples.Kept[t.before:]
	t.leaveOutWaits(kept)
	switch none := len(kept) == 0; {
	case endsWithTotal(kept):
		return fmt.Errorf("%s:%d: this row is the total of those above it: remove it", t.name, t.lastLine)
	case none && len(t.models) > 0 && t.wanted != "" && t.models[t.wanted] == 0:
		return fmt.Errorf("%s: no row is of %s; --model picks one of %s",
			t.name, t.wanted, tally(t.models, strconv.Quote))
	case none && t.lacking != nil:
		return t.lacking
	case none:
		return fmt.Errorf("%s: it has no successful reply%s", t.name, leftOut(t.samples.LeftOut))
	case t.wanted == "" && len(t.models) > 1:
		return fmt.Errorf("%s: the rows are of several models; --model picks one of %s",
			t.name, tally(t.models, strconv.Quote))
	case len(t.unnamed) > 0:
		t.samples.Notes.add("%s names no model in %s, so the route's is taken",
			t.name, text.BareCount(len(t.unnamed), "row"))
	}
	return nil
}

// leaveOutWaits tells apart the calls that may have timed out, though no column says so.
func (t *timings) leaveOutWaits(kept []Sample) {
	var slowest time.Duration
	for _, sample := range kept {
		slowest = max(slowest, sample.Latency)
	}
	for _, w := range t.waits {
		if len(kept) > 0 && w.took > slowest {
			t.samples.leaveOut(outlasted)
		} else {
			t.samples.leaveOut(w.cause)
		}
	}
}

// endsWithTotal spots a spreadsheet's last row, which would pass for one very long reply.
func endsWithTotal(samples []Sample) bool {
	if len(samples) < minSamples {
		return false
	}
	var seconds, output float64
	for _, s := range samples[:len(samples)-1] {
		seconds += s.Latency.Seconds()
		output += float64(s.Output)
	}
	last := samples[len(samples)-1]
	return float64(last.Output) == output && math.Abs(last.Latency.Seconds()/seconds-1) < 0.01
}
