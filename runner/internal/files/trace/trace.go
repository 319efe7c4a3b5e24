// Package trace reads a workload trace: when each request arrived and how many
// tokens it had. It keeps nothing else of a file, so no prompt outlives the read.
package trace

import (
	"iter"
	"sort"
	"time"
)

// Limits on one trace. Package tabular limits its bytes.
const (
	MaxRows     = 10_000_000
	MaxTokens   = 10_000_000 // in any one count of one row
	MaxSlices   = 1000
	MaxDuration = 400 * 24 * time.Hour
)

// Options are the charter's workload.trace fields. The zero value reads any
// file that can be read in only one way.
type Options struct {
	Columns Columns `json:"columns"`
	// TimeUnit is the unit of numeric times: d, h, m, s, ms, us or ns.
	TimeUnit string `json:"timeUnit,omitempty"`
	// TimeFormat is day-first, month-first or a pattern such as %d/%m/%Y %H:%M:%S.
	TimeFormat string `json:"timeFormat,omitempty"`
	// Decimal is the decimal mark, "." or ",".
	Decimal string `json:"decimal,omitempty"`
	// Model keeps only the rows of one model; "*" keeps those of all.
	Model string `json:"model,omitempty"`
	// Failed says what to do with rows that have no output, or that failed and
	// have no input: skip them, or replay them with the trace's mean sizes.
	Failed string `json:"failed,omitempty"`
	// Cached is where cached tokens are counted: inside the input's count, beside it, or reads-inside.
	Cached string `json:"cached,omitempty"`
}

// Columns name the columns that cannot be recognised. A nested JSON value is
// named by its path, such as usage.inputTokens.
type Columns struct {
	Time       string `json:"time,omitempty"`
	Input      string `json:"input,omitempty"`
	Output     string `json:"output,omitempty"`
	CacheRead  string `json:"cacheRead,omitempty"`
	CacheWrite string `json:"cacheWrite,omitempty"`
	Name       string `json:"name,omitempty"`
	Model      string `json:"model,omitempty"`
}

// A Row is one request. Input excludes cached tokens, as in Bedrock's usage.
type Row struct {
	At                                   time.Duration // since the earliest row
	Input, Output, CacheRead, CacheWrite int
	Name                                 string // its slice, or empty
}

// A Trace is at least one row, in time order with ties in file order. It never
// changes, so any number of runs may read it at once.
type Trace struct {
	rows  rows
	names []string // by packed.slice; the first is empty
	notes []string
}

// Len is the number of rows.
func (t *Trace) Len() int { return t.rows.count }

// Row returns row i, counted from 0.
func (t *Trace) Row(i int) Row {
	p := t.rows.at(i)
	return Row{
		p.at - t.rows.at(0).at, int(p.input), int(p.output), int(p.cacheRead), int(p.cacheWrite), t.names[p.slice],
	}
}

// All yields the rows in order.
func (t *Trace) All() iter.Seq[Row] {
	return func(yield func(Row) bool) {
		for i := range t.Len() {
			if !yield(t.Row(i)) {
				return
			}
		}
	}
}

// Duration is the time from the first row to the last.
func (t *Trace) Duration() time.Duration { return t.Row(t.Len() - 1).At }

// Names lists the slices in the order of their first use in the file.
func (t *Trace) Names() []string { return t.names[1:] }

// Notes say how the file was understood and what was left out, one sentence
// each. They belong among a run's assumptions.
func (t *Trace) Notes() []string { return t.notes }

// packed is a row in 32 bytes.
type packed struct {
	at                                   time.Duration // since the file's first row
	input, output, cacheRead, cacheWrite int32
	order                                int32
	slice                                uint16
	failed                               bool
}

const chunkRows = 1 << 10

// rows grow by chunks: one slice would need over twice their memory as it moved.
type rows struct {
	chunks []*[chunkRows]packed
	count  int
}

func (r *rows) at(i int) *packed { return &r.chunks[i/chunkRows][i%chunkRows] }

func (r *rows) add(p packed) {
	if r.count%chunkRows == 0 {
		r.chunks = append(r.chunks, new([chunkRows]packed))
	}
	p.order = int32(r.count)
	*r.at(r.count) = p
	r.count++
}

func (r *rows) sort() {
	if !sort.IsSorted(r) {
		sort.Sort(r)
	}
}

func (r *rows) Len() int { return r.count }

func (r *rows) Swap(i, j int) { *r.at(i), *r.at(j) = *r.at(j), *r.at(i) }

func (r *rows) Less(i, j int) bool {
	a := r.at(i)
	b := r.at(j)
	return a.at < b.at || a.at == b.at && a.order < b.order
}
