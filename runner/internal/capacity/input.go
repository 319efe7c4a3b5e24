// Package capacity is the arithmetic of cutoff capacity: model units, the
// figures of a quota request, and a month's cost on demand beside provisioned.
// It knows no price and no model; whatever it is not told stays UNKNOWN.
package capacity

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// Input is what the user knows. Each field has the flag of the same name, whose
// help text in Flags defines it. Any may be left unset.
type Input struct {
	// Traffic at the peak, as totals or as tasks of some size.
	InputTPM, OutputTPM               Figure
	Rate                              Figure
	InputTokens, OutputTokens         Figure
	CacheReadTokens, CacheWriteTokens Figure
	Calls, Attempts, UnknownUsage     Figure
	Accepted                          Figure
	Pattern                           string

	MaxTokens, Burndown Figure
	Headroom            Figure
	Concurrency         Figure
	Latency             time.Duration

	UnitInputTPM, UnitOutputTPM Figure

	InputPrice, OutputPrice         Figure
	CacheReadPrice, CacheWritePrice Figure
	UnitPrice                       Figure
	CommitmentMonths                Figure
	ProvisionedHours                Figure
	FixedCosts                      map[string]float64

	// busiest is a trace's peak, which sizes the input and the output that no flag gave.
	busiest                   tokens
	tracedInput, tracedOutput bool
	// unevenness is that of a workload with random arrivals, and otherwise 0.
	unevenness float64
	// unanswered is set if Calls is 0 because a run showed that.
	unanswered bool
}

// Numbers outside these bounds are mistakes, and could overflow when multiplied.
const smallest, largest = 1e-9, 1e12

type kind int

const (
	amount   kind = iota // zero or more
	positive             // more than zero
	whole                // a whole number, zero or more
	share                // 0 to 1, or a percentage
	margin               // like share, but a percentage may pass 100
)

// A setting is one numeric flag, as a pflag.Value.
type setting struct {
	name   string
	figure *Figure
	kind   kind
	usage  string
}

func (in *Input) settings() []setting {
	return []setting{
		{"input-tpm", &in.InputTPM, amount, "input tokens a minute at the peak, retries included, cached tokens not"},
		{"output-tpm", &in.OutputTPM, amount, "output tokens a minute at the peak, retries included"},
		{"rate", &in.Rate, positive, "tasks a minute at the peak"},
		{"input-tokens", &in.InputTokens, amount,
			"mean input tokens of a call, apart from cached ones (in place of --input-tpm)"},
		{"output-tokens", &in.OutputTokens, amount, "mean output tokens of a call (in place of --output-tpm)"},
		{"cache-read-tokens", &in.CacheReadTokens, amount, "mean tokens that a call reads from the prompt cache"},
		{"cache-write-tokens", &in.CacheWriteTokens, amount, "mean tokens that a call writes to the prompt cache"},
		{"calls", &in.Calls, positive,
			"mean sends per task that are answered and billed, late and repeated ones included (default 1)"},
		{"attempts", &in.Attempts, positive, "mean sends per task of every kind, throttled ones included"},
		{"unknown-usage", &in.UnknownUsage, amount,
			"mean sends per task whose usage is never reported (default: every attempt beyond --calls)"},
		{"accepted", &in.Accepted, share, "share of tasks that are accepted, such as 99%"},
		{"max-tokens", &in.MaxTokens, positive, "the output ceiling of a call"},
		{"burndown", &in.Burndown, positive, "quota tokens that one output token uses on this model"},
		{"headroom", &in.Headroom, margin, "spare capacity on top of the peak, such as 20% (default none)"},
		{"concurrency", &in.Concurrency, positive, "calls in flight at once, for the steady-pipeline estimate"},
		{"unit-input-tpm", &in.UnitInputTPM, positive, "input tokens a minute that one model unit serves"},
		{"unit-output-tpm", &in.UnitOutputTPM, positive, "output tokens a minute that one model unit serves"},
		{"input-price", &in.InputPrice, amount, "on-demand price of a million input tokens"},
		{"output-price", &in.OutputPrice, amount, "on-demand price of a million output tokens"},
		{"cache-read-price", &in.CacheReadPrice, amount, "on-demand price of a million tokens read from the cache"},
		{"cache-write-price", &in.CacheWritePrice, amount, "on-demand price of a million tokens written to the cache"},
		{"unit-price", &in.UnitPrice, amount, "price of one model unit for an hour, at your commitment term"},
		{"commitment-months", &in.CommitmentMonths, whole, "the commitment term; 0 for none"},
		{"provisioned-hours", &in.ProvisionedHours, positive,
			"hours a month that units exist, if there is no commitment (default all 730)"},
	}
}

// Flags defines a flag for every field.
func (in *Input) Flags(flags *pflag.FlagSet) {
	for _, s := range in.settings() {
		flags.Var(s, s.name, s.usage)
	}
	flags.DurationVar(&in.Latency, "latency", in.Latency,
		"mean time of one call, for the steady-pipeline estimate and any simulated run")
	flags.StringVar(&in.Pattern, "pattern", in.Pattern,
		`traffic as a share of the peak: "flat", "25%", "10%, mon-fri 9-17", or 24 or 168 hourly shares`)
	flags.Func("fixed-cost", "another monthly cost as `NAME=AMOUNT`, such as logging=120; "+
		"repeat for more, or give 0 for none", in.addFixedCost)
}

func (s setting) Type() string {
	if s.kind == share || s.kind == margin {
		return "share"
	}
	return "number"
}

func (s setting) String() string {
	if !s.figure.known {
		return ""
	}
	return strconv.FormatFloat(s.figure.value, 'f', -1, 64)
}

func (s setting) Set(text string) error {
	value, err := parseNumber(text, s.kind)
	if err == nil {
		*s.figure = Known(value)
	}
	return err
}

func parseNumber(text string, k kind) (float64, error) {
	text = strings.TrimSpace(text)
	percent := false
	if k == share || k == margin {
		text, percent = strings.CutSuffix(text, "%")
	}
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	switch {
	case err != nil:
		return 0, errors.New("want a plain number such as 600000 or 0.25, with no thousands mark, unit or currency")
	case percent:
		value /= 100
	case (k == share || k == margin) && value > 1:
		return 0, fmt.Errorf("want a share from 0 to 1, or a percentage such as %s%%", text)
	}
	return value, k.check(value)
}

func (k kind) check(value float64) error {
	switch {
	case k == share && value > 1:
		return errors.New("want at most 100%")
	case k == positive && value <= 0:
		return errors.New("want more than 0")
	case value < 0:
		return errors.New("want 0 or more")
	case value != 0 && !(value >= smallest && value <= largest):
		return fmt.Errorf("want a number from %g to %g", smallest, largest)
	case k == whole && value != float64(int64(value)):
		return errors.New("want a whole number")
	}
	return nil
}

func (in *Input) addFixedCost(text string) error {
	name, number, named := strings.Cut(text, "=")
	if !named {
		name = "other"
		number = text
	}
	value, err := parseNumber(number, amount)
	if err != nil {
		return err
	}
	if in.FixedCosts == nil {
		in.FixedCosts = map[string]float64{}
	}
	in.FixedCosts[strings.TrimSpace(name)] += value
	return nil
}

func (in *Input) check() error {
	for _, s := range in.settings() {
		if err := s.kind.check(s.figure.value); s.figure.known && err != nil &&
			(s.figure != &in.Calls || !in.unanswered) {
			return fmt.Errorf("--%s is %s: %w", s.name, s, err)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(in.FixedCosts)) {
		if err := amount.check(in.FixedCosts[name]); err != nil {
			return fmt.Errorf("--fixed-cost %q: %w", name, err)
		}
	}
	switch {
	case in.Latency < 0:
		return fmt.Errorf("--latency is %s: want more than 0", in.Latency)
	case in.InputTPM.known && in.InputTokens.known:
		return errors.New("--input-tpm and --input-tokens both give the input: set only one")
	case in.OutputTPM.known && in.OutputTokens.known:
		return errors.New("--output-tpm and --output-tokens both give the output: set only one")
	case in.Calls.or(Known(1)).plus(in.UnknownUsage.or(Known(0))).above(in.Attempts):
		return errors.New("--attempts counts every send, so it cannot be below --calls (default " +
			"1) plus --unknown-usage")
	case in.ProvisionedHours.above(Known(monthHours)):
		return fmt.Errorf("--provisioned-hours is above the %d hours of a month", monthHours)
	case in.ProvisionedHours.known && in.CommitmentMonths.value > 0 && in.ProvisionedHours.value < monthHours:
		return errors.New("--provisioned-hours cannot go with a commitment, under which every hour is billed")
	}
	return nil
}

// HasTraffic reports whether the user has said how many tokens or calls there are.
func (in *Input) HasTraffic() bool {
	return in.InputTPM.known || in.OutputTPM.known || in.InputTokens.known || in.OutputTokens.known ||
		in.Concurrency.known
}

// A Run is the totals of a simulated load run.
type Run struct {
	Rate            float64 // tasks a minute, taken as the peak
	Tasks, Accepted int
	// Attempts counts every send; Answered, those with known usage; Unknown, those with none reported.
	Attempts, Answered, Unknown int
	// Tokens of all the answered sends.
	Input, Output, CacheRead, CacheWrite int64
	MaxTokens                            int
	Burndown                             float64
	// Latency is the mean time of an answered send.
	Latency time.Duration

	// offer sums the tasks, and most is a trace's peak.
	offer, most tokens
	unevenness  float64
}

// Prefill takes from a run whatever the user has not set.
func (in *Input) Prefill(run Run) {
	fill := func(f *Figure, total float64, count int) {
		if !f.known && count > 0 {
			*f = Known(total / float64(count))
		}
	}
	if in.Latency == 0 {
		in.Latency = run.Latency
	}
	totals := in.InputTPM.known || in.OutputTPM.known
	if !totals {
		in.unevenness = run.unevenness
	}
	in.busiest = run.most
	if run.most.calls > 0 {
		in.tracedInput = !in.InputTPM.known && !in.InputTokens.known && !in.CacheReadTokens.known &&
			!in.CacheWriteTokens.known
		in.tracedOutput = !in.OutputTPM.known && !in.OutputTokens.known
	}
	sized := run.Answered
	if o := run.offer; sized == 0 {
		sized = int(o.calls)
		run.Input = int64(o.input)
		run.Output = int64(o.output)
		run.CacheRead = int64(o.prompt - o.input)
	}
	fill(&in.Accepted, float64(run.Accepted), run.Tasks)
	fill(&in.CacheReadTokens, float64(run.CacheRead), sized)
	fill(&in.CacheWriteTokens, float64(run.CacheWrite), sized)
	if !in.InputTPM.known {
		fill(&in.InputTokens, float64(run.Input), sized)
	}
	if !in.OutputTPM.known {
		fill(&in.OutputTokens, float64(run.Output), sized)
	}
	// The three counts of sends must add up, so they come from one source.
	if (run.Answered > 0 || run.Attempts > 0 && !totals) && !in.Calls.known && !in.Attempts.known &&
		!in.UnknownUsage.known {
		in.unanswered = run.Answered == 0
		fill(&in.Calls, float64(run.Answered), run.Tasks)
		fill(&in.Attempts, float64(run.Attempts), run.Tasks)
		fill(&in.UnknownUsage, float64(run.Unknown), run.Tasks)
	}
	for f, value := range map[*Figure]float64{
		&in.Rate:      run.Rate,
		&in.MaxTokens: float64(run.MaxTokens),
		&in.Burndown:  run.Burndown,
	} {
		if value > 0 {
			fill(f, value, 1)
		}
	}
}
