package trace

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/cutoff/cutoff/runner/internal/files/calllog"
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
	records, err := open(name, src, options)
	if err != nil {
		return nil, err
	}
	b := builder{
		Trace:   &Trace{names: []string{""}},
		records: records,
		options: options,
		slices:  map[string]uint16{"": 0},
	}
	b.model = calllog.ModelID(options.Model)
	// BurstGPT is known for its arrivals and sizes. Its models are nobody's route.
	if b.model == "" && isBurstGPT(records.Reader) {
		b.model = "*"
	}
	b.clock, err = newClock(records.Reader, options)
	if err != nil {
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
	if b.refusal != nil {
		return nil, b.lateRefusal()
	}
	if err := b.finish(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return b.Trace, nil
}

type builder struct {
	*Trace
	records *calllog.Reader
	options Options
	clock   *clock
	slices  map[string]uint16
	// model is the one to keep, and firstModel the first that the file names, kept or not.
	model, firstModel string
	// firstOther is the first model that was left out.
	firstOther string
	// mixed is set if several models were kept, and matched if any row names the one to keep.
	mixed, matched bool
	// refusal is that of the first unanswered row. It waits until the token columns have
	// been seen, since a JSON file may have no tokens only for want of their names.
	refusal error

	otherModels, failed, sized, failedSized int
}

// Dropping failed calls thins the very peaks that were throttled; keeping them counts retries as tasks.
const failedAdvice = "set " + option +
	`failed to "skip" if such rows were retried and so appear again, or are not calls, or to "replay" to offer them at the trace's mean size`

func (b *builder) addRecord() error {
	r := b.records
	row := packed{failed: r.Unanswered()}
	keep, err := b.onRoute(row.failed)
	if err != nil || !keep {
		return err
	}
	if row.failed && b.options.Failed == "" && b.refusal == nil {
		b.refusal = r.RefuseUnanswered(failedAdvice)
	}
	if b.refusal != nil && (r.Failed() || r.Column(calllog.Output) != "") {
		return b.refusal
	}
	if row.failed {
		b.failed++
		if b.options.Failed != "replay" {
			return nil
		}
	}
	row.at, err = b.clock.read()
	if err == nil && !row.failed {
		err = b.readTokens(&row)
	}
	if err == nil {
		row.slice, err = b.slice()
	}
	if err != nil {
		return err
	}
	b.rows.add(row)
	return nil
}

// lateRefusal blames the columns if the file ended with no output tokens found.
func (b *builder) lateRefusal() error {
	r := b.records
	switch {
	case r.Column(calllog.Output) != "":
		return b.refusal
	case r.Column(calllog.Input) == "":
		return r.Faultf(calllog.Input, "")
	}
	return r.Faultf(calllog.Output, "")
}

// onRoute reports whether the record is for the model under test. A log
// covers every model of an account or a gateway, while a quota covers one.
func (b *builder) onRoute(unanswered bool) (bool, error) {
	r := b.records
	model := r.Model()
	if b.firstModel == "" {
		b.firstModel = model
	}
	other := model != "" && model != b.firstModel
	switch {
	case b.model == "*":
		b.mixed = b.mixed || other
	case b.model == "" && other:
		return false, r.Errorf(`the trace has calls to both %.100q and %.100q: set %smodel to the one to replay, or to "*" for all`, b.firstModel, model, option)
	case b.model == "" || model == b.model:
		b.matched = true
	case model == "" && unanswered: // a call may fail before its model is known
	case model == "":
		return false, r.Errorf("%smodel is set, but the row names no model: "+
			"fill it in, or set %[1]scolumns.model to the column that has it", option)
	default:
		b.otherModels++
		b.firstOther = cmp.Or(b.firstOther, model)
		return false, nil
	}
	return true, nil
}

func (b *builder) readTokens(row *packed) error {
	u, err := b.records.Usage()
	if err != nil {
		return err
	}
	row.input = int32(u.Input)
	row.output = int32(u.Output)
	row.cacheRead = int32(u.CacheRead)
	row.cacheWrite = int32(u.CacheWrite)
	b.sized++
	if b.records.Failed() {
		b.failedSized++
	}
	return nil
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
	case len(name) > maxNameBytes || strings.ContainsFunc(name, unicode.IsControl) || name == "{...}" ||
		name == "[...]":
		return 0, r.Faultf(nameField, "is not a label of one line and at most %d bytes: "+
			"set %scolumns.name to another column", maxNameBytes, option)
	case len(b.names) > MaxSlices:
		return 0, r.Faultf(nameField,
			"is past the limit of %d slices: set %scolumns.name to a column with fewer values", MaxSlices, option)
	}
	name = strings.Clone(name)
	b.slices[name] = uint16(len(b.names))
	b.names = append(b.names, name)
	return b.slices[name], nil
}

func (b *builder) finish() error {
	switch {
	case b.sized > 0:
	case b.failed > 0 && (b.matched || b.otherModels == 0):
		return fmt.Errorf("all %d calls failed, so the trace has no token counts", b.failed)
	case b.otherModels > 0:
		return fmt.Errorf("no row is for %q, as %smodel says; the first is for %.100q",
			b.options.Model, option, b.firstModel)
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
		input += int64(p.input)
		output += int64(p.output)
		cacheRead += int64(p.cacheRead)
		cacheWrite += int64(p.cacheWrite)
	}
	mean := func(sum int64) int32 { return int32((sum + int64(b.sized) - 1) / int64(b.sized)) }
	for i := range b.rows.count {
		if p := b.rows.at(i); p.failed {
			p.input = mean(input)
			p.output = mean(output)
			p.cacheRead = mean(cacheRead)
			p.cacheWrite = mean(cacheWrite)
		}
	}
}

func (b *builder) describe() {
	r := b.records
	note := func(format string, args ...any) { b.notes = append(b.notes, fmt.Sprintf(format, args...)) }
	note("arrivals are from %q, %s; input tokens are from %q and output tokens from %q",
		r.Column(timeField), b.clock.basis, r.Column(calllog.Input), r.Column(calllog.Output))
	if step := b.clock.coarseStep(); step != "" {
		note("times are whole %ss, so the rows of one %s arrive together", step, step)
	}
	if b.otherModels > 0 {
		note("rows for other models are left out: %d, the first for %.100q", b.otherModels, b.firstOther)
	}
	if b.mixed {
		note("the rows of several models are all replayed on the route")
	}
	if b.failed > 0 && b.options.Failed == "skip" {
		note("failed calls are left out: %d", b.failed)
	} else if b.failed > 0 {
		note("failed calls are assumed to be of the trace's mean size: %d", b.failed)
	}
	if b.failedSized > 0 {
		note("failed calls that have token counts are replayed as logged: %d", b.failedSized)
	}
	b.notes = append(b.notes, r.CacheNotes()...)
}
