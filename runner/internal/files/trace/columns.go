package trace

import (
	"io"
	"strings"

	"github.com/cutoff/cutoff/runner/internal/files/calllog"
	"github.com/cutoff/cutoff/runner/internal/files/tabular"
)

// option starts the name of every option in a message.
const option = "workload.trace."

// Indexes of a trace's own fields.
const (
	timeField = calllog.Own + iota
	nameField
)

func open(name string, src io.Reader, o Options) (*calllog.Reader, error) {
	setting := func(name, value string) calllog.Setting { return calllog.Setting{Value: value, Option: option + name} }
	c := o.Columns
	format := calllog.Format{
		Model: setting("columns.model", c.Model), Input: setting("columns.input", c.Input),
		Output:    setting("columns.output", c.Output),
		CacheRead: setting("columns.cacheRead", c.CacheRead), CacheWrite: setting("columns.cacheWrite", c.CacheWrite),
		Cached: setting("cached", o.Cached), Decimal: setting("decimal", o.Decimal), NeedInput: true,
		MaxTokens: MaxTokens,
	}
	arrival := tabular.Field{
		What: "the arrival time", Option: option + "columns.time", Column: c.Time, Required: true,
		Names: withUnits(strings.Fields("timestamp time ts datetime arrival arrival_time arrived_at start_time " +
			"started_at created_at")),
		Fallbacks: withUnits(strings.Fields("date created start offset t")),
	}
	slice := tabular.Field{What: "the slice", Option: option + "columns.name", Column: c.Name, Names: []string{"slice"}}
	return calllog.NewReader(name, src, format, arrival, slice)
}

func withUnits(names []string) []string {
	suffixes := []string{""}
	for suffix := range unitSuffixes {
		suffixes = append(suffixes, suffix)
	}
	return joined(names, suffixes)
}

func joined(starts, ends []string) []string {
	all := make([]string, 0, len(starts)*len(ends))
	for _, start := range starts {
		for _, end := range ends {
			all = append(all, start+end)
		}
	}
	return all
}

func isBurstGPT(r *tabular.Reader) bool {
	return r.Has("timestamp", "requesttokens", "responsetokens", "logtype")
}
