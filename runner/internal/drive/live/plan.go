// Package live runs an authorised exercise: the charter's workload, through
// package envelope, on the real clock and against the real service. It is the
// only part of cutoff that may open a connection that leaves the machine.
package live

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/judge/objective"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/private"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

// slowToSimulate is the count of tasks from which a user would wonder about the silence.
const slowToSimulate = 10_000

// Options describe an exercise.
type Options struct {
	Charter *schema.Charter
	Seed    uint64
	Folder  string
	// Resume continues the exercise in Folder. FreshCaps starts one although
	// the same grant has already been drawn on.
	Resume, FreshCaps bool
	// Simulate runs one phase's charter offline.
	Simulate func(c *schema.Charter, seed uint64) (*tally.Result, error)
	// Progress is told of each step, from any goroutine.
	Progress func(format string, args ...any)
}

// Plan is an exercise that the charter permits. Making one sends nothing and writes nothing.
type Plan struct {
	Basis  string `json:"basis"`
	Folder string `json:"folder"`
	// Phases has them all, and a resumption begins at the index Next.
	Phases    []exercise.Phase   `json:"phases"`
	Predicted []exercise.Figures `json:"predicted"`
	Next      int                `json:"next"`
	// Exposure is the most that this run can add to Used, with every attempt made and no usage ever known.
	Caps     exercise.Cost `json:"caps"`
	Used     exercise.Cost `json:"used"`
	Exposure exercise.Cost `json:"exposure"`
	Peak     Demand        `json:"busiestMinute"`
	// Earlier lists other exercises under this grant, which these caps do not count.
	Earlier []Start  `json:"earlier"`
	Notes   []string `json:"notes"`

	options  Options
	manifest *exercise.Manifest
	steps    []step
	prompts  *corpus
	// past is nil for a new exercise.
	past *exercise.Result
}

// Prepare checks all that can be checked offline. Every error is a refusal.
func Prepare(o Options) (*Plan, error) {
	c := o.Charter
	if err := mayInvoke(c); err != nil {
		return nil, err
	}
	p := &Plan{
		Basis:   exercise.BasisOf(c.Exercise),
		Folder:  o.Folder,
		Caps:    exercise.CapsOf(c.Exercise),
		Earlier: []Start{},
		options: o,
	}
	if err := p.outline(); err != nil {
		return nil, err
	}
	if err := p.inspect(); err != nil {
		return nil, err
	}
	if err := p.weigh(c.Quotas); err != nil {
		return nil, err
	}
	if err := p.predict(); err != nil {
		return nil, err
	}
	p.remark()
	return p, nil
}

// outline works out what the charter and the seed would have sent.
func (p *Plan) outline() error {
	c := p.options.Charter
	var stepsErr, corpusErr error
	p.steps, stepsErr = layOut(c, p.options.Seed)
	p.prompts, corpusErr = readCorpus(c)
	mask, err := private.NewMask(c)
	err = errors.Join(stepsErr, corpusErr, err)
	if err != nil {
		return err
	}
	for _, s := range p.steps {
		p.Phases = append(p.Phases, s.Phase)
	}
	mask.Charter.Subject = nil
	p.manifest = exercise.NewManifest(mask.Charter, p.options.Seed, p.prompts.digest(), p.Phases)
	return nil
}

// inspect reads the folder, and refuses to start or resume what must not be.
func (p *Plan) inspect() error {
	if exists(p.Folder, stopFile) {
		return fmt.Errorf("%s is stopped, until its stop owner runs: %s",
			p.Folder, text.Shell("cutoff", "stop", "--lift", p.Folder))
	}
	begun, err := exercise.ReadManifest(p.Folder)
	switch {
	case errors.Is(err, fs.ErrNotExist) && !p.options.Resume:
		return p.inspectNew()
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%s holds no exercise to resume", p.Folder)
	case err != nil:
		return err
	case !p.options.Resume:
		return fmt.Errorf("%s already holds an exercise, which is never overwritten: "+
			"--resume continues it under the same caps", p.Folder)
	case begun.Revision() != p.manifest.Revision():
		return fmt.Errorf("the charter, seed or corpus is not the one in %s: "+
			"a resumption may renew the grants, their expiry, the owners and the evidence, and nothing else",
			filepath.Join(p.Folder, exercise.ManifestFile))
	}
	p.past, err = begun.Judge(p.Folder)
	if err != nil {
		return err
	}
	p.manifest.ID = begun.ID
	if err := p.original(); err != nil {
		return err
	}
	p.Used = p.past.Used
	p.Predicted = begun.Predicted
	p.Next = slices.IndexFunc(p.past.Phases, func(phase exercise.PhaseResult) bool {
		return phase.Gates != verdict.Pass
	})
	switch {
	case p.past.Verdict == verdict.Fail:
		return fmt.Errorf("the exercise in %s has failed, and resuming cannot undo that: %s",
			p.Folder, p.past.FirstProblem())
	case p.Next < 0:
		return fmt.Errorf("the exercise in %s has finished", p.Folder)
	case time.Now().Before(p.past.End):
		return fmt.Errorf("the clock is behind the ledger's last event, at %s, so the duration cannot be capped",
			text.Stamp(p.past.End))
	}
	return p.newBudget(p.options.Charter.Quotas).inTime()
}

func (p *Plan) inspectNew() (err error) {
	// A start that died before its manifest leaves a ledger with no events.
	path := filepath.Join(p.Folder, exercise.LedgerFile)
	if f, err := os.Open(path); err == nil {
		_, err = ledger.Read(path, f, func(*ledger.Event) error { return fs.ErrExist })
		err = errors.Join(err, f.Close())
		if err != nil {
			return fmt.Errorf("%s is there without its %s, and is neither resumed nor overwritten",
				path, exercise.ManifestFile)
		}
	}
	earlier, err := starts(p.options.Charter)
	for i, s := range earlier {
		if r, err := exercise.Judge(s.Folder); err == nil {
			earlier[i].Used = &r.Used
		}
	}
	p.Earlier = append([]Start{}, earlier...)
	return err
}

func (p *Plan) newBudget(quotas schema.Quotas) *budget {
	b := &budget{charter: p.options.Charter, quotas: quotas, used: p.Used}
	if p.past != nil {
		b.sends = slices.Clone(p.past.Sends)
	}
	return b
}

// weigh works out the exposure, and holds it against the caps and the quotas.
func (p *Plan) weigh(quotas schema.Quotas) error {
	c := p.options.Charter
	steps := p.steps[p.Next:]
	var worst exercise.Cost
	for _, s := range steps {
		for i, a := range s.arrivals {
			one := (&exercise.Send{Input: p.prompts.most(i, a), Ceiling: int64(s.MaxTokens)}).Worst(c)
			worst = worst.Plus(one.Times(int64(c.Task.Calls * c.Retry.MaxAttempts)))
		}
	}
	left := p.Caps.Minus(p.Used)
	first := (&exercise.Send{
		Input:   p.prompts.size(0, steps[0].arrivals[0]),
		Ceiling: int64(steps[0].MaxTokens),
	}).Worst(c)
	r := &refusals{file: c.File}
	name := first.Passes(left)
	r.unless(name == "", "exercise.caps."+name, "has no room for one send, whose worst case is %v; %v are used",
		first, p.Used)
	p.Exposure = worst.Within(left)
	p.Peak = busiestMinute(steps, p.prompts)
	return errors.Join(r.err(), leavesRoom(c, quotas, p.Peak, p.Used.Tokens+p.Exposure.Tokens))
}

func (p *Plan) predict() error {
	for _, s := range p.steps[len(p.Predicted):] {
		if s.Tasks >= slowToSimulate {
			p.options.Progress("Simulating the %s tasks of phase %q", text.Number(s.Tasks), s.Name)
		}
		r, err := p.options.Simulate(s.charter, s.seed)
		if err != nil {
			return err
		} else if r.Partial {
			return errors.New("interrupted before anything was sent")
		}
		p.Predicted = append(p.Predicted, exercise.Brief(r.Figures))
	}
	p.manifest.Predicted = p.Predicted
	return nil
}

func (p *Plan) remark() {
	c := p.options.Charter
	note := func(applies bool, format string, args ...any) {
		if applies {
			p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
		}
	}
	note(true, "the caps count the sends in this folder's ledger, and no others")
	var expected exercise.Cost
	var lasts time.Duration
	for i, s := range p.steps[p.Next:] {
		usage := &ledger.Usage{Input: int64(s.Input), Output: int64(s.Output)}
		usage.Units = c.Route.Units(usage.Input, usage.Output)
		expected = expected.Plus((&exercise.Send{Usage: usage}).Cost(c).Times(int64(s.Tasks * c.Task.Calls)))
		lasts += s.Duration
		onTime := p.Predicted[p.Next+i].OnTime
		note(onTime < c.Objective.OnTime, "the simulation expects phase %q to fail, with %s on time",
			s.Name, text.Percent(onTime))
	}
	name := expected.Passes(p.Caps.Minus(p.Used))
	note(name == "", "with no retry and the planned sizes, it would use about %v", expected)
	note(name != "", "exercise.caps.%s is likely to end it early: with no retry it needs about %v", name, expected)
	begin := time.Now()
	if p.past != nil && len(p.past.Sends) > 0 {
		begin = p.past.Sends[0].At
	}
	end := time.Now().Add(lasts)
	note(!end.Before(begin.Add(c.Exercise.Caps.Duration.Duration)), "exercise.caps.duration will end it early")
	note(!end.Before(c.Exercise.Expires), "exercise.expires will end it early")
	note(p.past != nil, "phase %q runs from its start, with new tasks; no earlier task is sent again, "+
		"and every unknown reservation stays held", p.Phases[p.Next].Name)
	note(!slices.ContainsFunc(p.Phases, func(phase exercise.Phase) bool { return phase.Full }),
		"no phase has the charter's own settings and full rate for a minute, so the result cannot satisfy a gate")
	last := p.Phases[len(p.Phases)-1]
	planned := objective.Run{
		Duration: last.Duration,
		Parts:    []objective.Part{{Count: objective.Count{Tasks: last.Tasks}}},
	}
	note(len(objective.New(c, last.Duration).Length(planned)) > 0,
		"the last phase has too few tasks, or is too short, to show the objective, so on AWS the exercise cannot pass")
	note(c.Subject != nil && c.Subject.Kind != "envelope",
		"the charter's subject takes no part: the result is about envelope only")
	note(c.Route.Fallback != nil,
		"route.fallback is not used, live or in the prediction: it needs an exercise of its own")
	note(c.Quotas.Daily.Unknown(), "quotas.daily is UNKNOWN, so only exercise.caps.tokens protects it")
	note(c.Service.Latency == nil, "service.latency is not set, so the prediction assumes 1s a reply")
	note(p.prompts.answer != "",
		"synthetic prompts ask for service.answer word for word, so answers may be shorter than the workload's")
	note(slices.ContainsFunc(c.Workload.Mix, func(s schema.Slice) bool {
		return s.Invalid > 0 || s.Cache != schema.Cache{}
	}),
		"no input is made invalid and cached tokens are sent as input, whereas the prediction follows the mix")
	if c.Exercise.Read != nil {
		err := mayRead(c)
		note(err != nil, "nothing will be read: %v", err)
	}
}
