package trace

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cutoff/cutoff/runner/internal/table"
)

const maxNameBytes = 100

// ReadFile reads the trace at path. Every error is bad input.
func ReadFile(path string, options Options) (*Trace, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return Read(path, file, options)
}

// Read reads a trace from src. Messages call it name.
func Read(name string, src io.Reader, options Options) (*Trace, error) {
	if f := options.Failed; f != "" && f != "skip" && f != "replay" {
		return nil, fmt.Errorf(`%sfailed is %q: want "skip" or "replay"`, option, f)
	}
	records, err := table.NewReader(name, src, table.Spec{Fields: fields(options.Columns), Decimal: options.Decimal, DecimalOption: option + "decimal"})
	if err != nil {
		return nil, err
	}
	b := builder{Trace: &Trace{names: []string{""}}, records: records, options: options, slices: map[string]uint16{"": 0}}
	if b.clock, err = newClock(records, options); err != nil {
		return nil, err
	}
	for read := 0; records.Next(); read++ {
		if read == MaxRows {
			return nil, records.Errorf("the trace is past the limit of %d rows: use a shorter period", MaxRows)
		}
		if err := b.addRecord(); err != nil {
			return nil, err
		}
	}
	if err := records.Err(); err != nil {
		return nil, err
	}
	if err := b.finish(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return b.Trace, nil
}

type builder struct {
	*Trace
	records *table.Reader
	options Options
	clock   *clock
	slices  map[string]uint16
	// firstModel is the first that the file names, kept or not.
	firstModel                 string
	otherModels, failed, sized int
}

func (b *builder) addRecord() error {
	if keep, err := b.onRoute(); err != nil || !keep {
		return err
	}
	r := b.records
	var row packed
	var err error
	uncounted := r.Text(inputField) == "" || r.Text(inputField) == "0" || r.Text(outputField) == ""
	if row.failed = uncounted && r.Text(errorField) != ""; row.failed {
		b.failed++
		switch b.options.Failed {
		case "skip":
			return nil
		case "":
			// Dropping them thins the very peaks that were throttled; keeping them counts retries as tasks.
			return r.Faultf(errorField, `marks a failed call with no token counts: set %sfailed to "skip" if such calls were retried and so appear again, or to "replay" to offer them at the trace's mean size`, option)
		}
	}
	if row.at, err = b.clock.read(); err != nil {
		return err
	}
	if !row.failed {
		if err := b.readTokens(&row); err != nil {
			return err
		}
		b.sized++
	}
	if row.slice, err = b.slice(); err != nil {
		return err
	}
	b.rows.add(row)
	return nil
}

// onRoute reports whether the record is for the model under test. An invocation
// log covers every model of an account, while a quota covers one.
func (b *builder) onRoute() (bool, error) {
	r, want := b.records, b.options.Model
	model := modelID(r.Text(modelField))
	if b.firstModel == "" {
		b.firstModel = strings.Clone(model)
	}
	switch {
	case want == "*":
	case want == "":
		if model != "" && model != b.firstModel && table.Fold(r.Column(modelField)) == "modelid" {
			return false, r.Errorf(`the trace has calls to both %.100q and %.100q: set %smodel to the one to replay, or to "*" for all`, b.firstModel, model, option)
		}
	case model == "":
		return false, r.Errorf("%smodel is set, but the row names no model in a column modelId or model", option)
	case model != modelID(want):
		b.otherModels++
		return false, nil
	}
	return true, nil
}

// modelID makes a model's ARN and its ID the same, as logs hold whichever was called.
func modelID(model string) string {
	if strings.HasPrefix(model, "arn:") {
		return model[strings.LastIndexByte(model, '/')+1:]
	}
	return model
}

func (b *builder) readTokens(row *packed) (err error) {
	if row.input, err = b.tokens(inputField); err != nil {
		return err
	}
	if row.output, err = b.tokens(outputField); err != nil {
		return err
	}
	if row.cacheRead, err = b.cacheTokens(cacheReadField, replyCacheReadField); err != nil {
		return err
	}
	row.cacheWrite, err = b.cacheTokens(cacheWriteField, replyCacheWriteField)
	return err
}

func (b *builder) tokens(field int) (int32, error) {
	n, err := b.records.Count(field, MaxTokens)
	return int32(n), err
}

// cacheTokens takes no value for none: logs omit the counts of an uncached call.
func (b *builder) cacheTokens(field, inReply int) (int32, error) {
	switch {
	case b.records.Text(field) != "":
		return b.tokens(field)
	case b.records.Text(inReply) != "":
		return b.tokens(inReply)
	}
	return 0, nil
}

func (b *builder) slice() (uint16, error) {
	r := b.records
	name := r.Text(nameField)
	if name == "" {
		return 0, nil
	}
	if index, ok := b.slices[name]; ok {
		return index, nil
	}
	switch {
	case !utf8.ValidString(name):
		return 0, r.Faultf(nameField, "is not UTF-8: save the file as UTF-8")
	case len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) || name == "{...}" || name == "[...]":
		return 0, r.Faultf(nameField, "is not a label of one line and at most %d bytes: set %scolumns.name to another column", maxNameBytes, option)
	case len(b.names) > MaxSlices:
		return 0, r.Faultf(nameField, "is past the limit of %d slices: set %scolumns.name to a column with fewer values", MaxSlices, option)
	}
	name = strings.Clone(name)
	b.slices[name] = uint16(len(b.names))
	b.names = append(b.names, name)
	return b.slices[name], nil
}

func (b *builder) finish() error {
	switch {
	case b.sized > 0:
	case b.failed > 0:
		return fmt.Errorf("all %d calls failed, so the trace has no token counts", b.failed)
	case b.otherModels > 0:
		return fmt.Errorf("no row is for %q, as %smodel says; the first is for %.100q", b.options.Model, option, b.firstModel)
	default:
		return errors.New("the trace has no rows")
	}
	if err := b.clock.checkPrecision(); err != nil {
		return err
	}
	b.rows.sort()
	b.describe()
	if b.failed > 0 && b.options.Failed == "replay" {
		b.sizeFailedRows()
	}
	return nil
}

func (b *builder) sizeFailedRows() {
	var input, output, cacheRead, cacheWrite int64
	for i := range b.rows.count {
		p := b.rows.at(i)
		input, output = input+int64(p.input), output+int64(p.output)
		cacheRead, cacheWrite = cacheRead+int64(p.cacheRead), cacheWrite+int64(p.cacheWrite)
	}
	mean := func(sum int64) int32 { return int32((sum + int64(b.sized) - 1) / int64(b.sized)) }
	for i := range b.rows.count {
		if p := b.rows.at(i); p.failed {
			p.input, p.output, p.cacheRead, p.cacheWrite = mean(input), mean(output), mean(cacheRead), mean(cacheWrite)
		}
	}
}

func (b *builder) describe() {
	r := b.records
	note := func(format string, args ...any) { b.notes = append(b.notes, fmt.Sprintf(format, args...)) }
	note("arrivals are from %q, %s; input tokens are from %q and output tokens from %q",
		r.Column(timeField), b.clock.basis, r.Column(inputField), r.Column(outputField))
	if step := b.clock.coarseStep(); step != "" {
		note("times are whole %ss, so the rows of one %s arrive together", step, step)
	}
	if b.otherModels > 0 {
		note("rows for other models are left out: %d", b.otherModels)
	}
	if b.failed > 0 && b.options.Failed == "skip" {
		note("failed calls are left out: %d", b.failed)
	} else if b.failed > 0 {
		note("failed calls are assumed to be of the trace's mean size: %d", b.failed)
	}
	used := []string{r.Column(cacheReadField), r.Column(cacheWriteField), r.Column(inputField)}
	for _, name := range r.Names() {
		if strings.Contains(table.Fold(name), "cache") && !slices.Contains(used, name) {
			note("column %.100q is not used: if it counts cached tokens, set %scolumns.cacheRead or cacheWrite", name, option)
		}
	}
}
