package schema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Finding is something that a valid charter's own numbers show to be wrong or risky.
type Finding struct {
	Problem
	// Fatal means that no task can succeed.
	Fatal bool `json:"fatal"`
}

// Findings does the arithmetic that needs no run. Fatal findings come first.
func (c *Charter) Findings() []Finding {
	a := &audit{Charter: c}
	a.checkTimeGate()
	a.checkLatency()
	a.checkFirstToken()
	a.checkOperation()
	a.checkRetries()
	a.checkTimeouts()
	a.checkAllocation()
	a.checkRoutes()
	a.checkModels()
	a.checkContent()
	a.checkWorkload()
	slices.SortStableFunc(a.found, func(x, y Finding) int {
		if x.Fatal == y.Fatal {
			return cmp.Compare(x.Line, y.Line)
		} else if x.Fatal {
			return -1
		}
		return 1
	})
	return a.found
}

type audit struct {
	*Charter
	found []Finding
}

const (
	fatal   = true
	warning = false
)

func (a *audit) report(isFatal bool, field, format string, args ...any) {
	a.found = append(a.found, Finding{Problem: a.ProblemAt(field, fmt.Sprintf(format, args...)), Fatal: isFatal})
}

// ProblemAt places a message at a field, such as workload.rate. One that [Charter.Set] gave has no line.
func (c *Charter) ProblemAt(field, message string) Problem {
	p := Problem{File: c.File, Field: field, Message: message}
	if !slices.ContainsFunc(c.overridden, func(path string) bool { return within(field, path) }) {
		p.Line = c.lines.line("charter." + field)
	}
	return p
}

// mix returns the workload's slices, which are all that a charter says of sizes.
func (a *audit) mix() []Slice {
	if a.Workload == nil || a.Workload.Traced() {
		return nil
	}
	return a.Workload.Mix
}

// least returns the smallest value that any slice gives, or 0 with no mix.
func (a *audit) least(of func(Slice) int64) (least int64) {
	for i, s := range a.mix() {
		if i == 0 || of(s) < least {
			least = of(s)
		}
	}
	return least
}

func smallestInput(s Slice) int64 { return s.Input.smallest() + s.Cache.Write }
func typicalInput(s Slice) int64  { return s.Input.Typical() + s.Cache.Write }

func (a *audit) checkAllocation() {
	units := a.Allocation.Units
	if units == nil {
		return
	}
	ceiling := int64(a.Route.MaxTokens)
	burndown := a.Route.Burndown
	sum := func(input int64) string {
		return fmt.Sprintf("input %d + maxTokens %d × burndown %d = %d units, more than the %d allocated",
			input, ceiling, burndown, a.Route.Reservation(input), *units)
	}
	if input := a.least(smallestInput); a.Route.Reservation(input) > *units {
		a.report(fatal, "allocation.units", "no reservation can ever fit: the smallest is %s", sum(input))
		return
	}
	for i, s := range a.mix() {
		if input := typicalInput(s); a.Route.Reservation(input) > *units {
			a.report(warning, mixField(i, "input"), "a typical %q task can never be reserved: %s", s.Name, sum(input))
		}
	}
	if w := a.Workload; w != nil && a.Allocation.Window.Duration == 0 {
		a.report(warning, "allocation.units", "a sustained workload runs on a fixed batch, which never refills: "+
			"%s; set allocation.window", a.batchLife(*units))
	}
}

// batchLife says how soon the workload spends a fixed batch.
func (a *audit) batchLife(units int64) string {
	each := a.meanSettled()
	if each == 0 {
		return fmt.Sprintf("every task after %d units is declined", units)
	}
	tasks := float64(units) / each
	life := fmt.Sprintf("%d units ÷ %.0f a task = %.0f tasks", units, each, tasks)
	if rate := a.Workload.Rate; rate > 0 {
		life += fmt.Sprintf(", or %.1f minutes at %g a minute", tasks/rate, rate)
	}
	return life
}

// meanSettled returns the quota units that a task of typical size uses, over the mix.
func (a *audit) meanSettled() float64 {
	var units, weights float64
	for _, s := range a.mix() {
		output := min(s.Output.Typical(), int64(a.Route.MaxTokens))
		units += s.Weight * float64(a.Route.Units(typicalInput(s), output))
		weights += s.Weight
	}
	if weights == 0 {
		return 0
	}
	return units / weights * float64(a.Task.Calls)
}

func mixField(i int, name string) string { return "workload.mix." + strconv.Itoa(i) + "." + name }

func (a *audit) checkOperation() {
	operation := a.Operation()
	format := a.Route.Format()
	switch {
	case format.Embeds() && operation != "InvokeModel":
		a.report(fatal, "route.operation", "an embedding model takes only InvokeModel")
	case strings.HasPrefix(operation, "InvokeModel") && format == "":
		a.report(fatal, "route.operation", "InvokeModel is not modelled for %s: use Converse", a.Route.Model)
	}
}

func (a *audit) checkRoutes() {
	// A fallback may rescue tasks that the main route cannot serve.
	a.checkRoute("route", "quotas", a.Route.Target, a.Quotas, !a.ReachesFallback() || a.sharesPool())
	fallback := a.Route.Fallback
	if fallback == nil {
		return
	}
	a.checkRoute("route.fallback", "route.fallback.quotas", fallback.Target, fallback.Quotas, warning)
	if a.sharesPool() {
		a.report(warning, "route.fallback",
			"has the main route's model, routing and Region, so the two draw on one quota, and it adds no capacity")
	}
	if !a.ReachesFallback() {
		r := a.Retry
		a.report(warning, "route.fallback.after",
			"the fallback is never used: it needs an app or worker retry after %d failed attempts, "+
				"but retry.maxAttempts is %d, and app %d × worker %d = %d tries",
			fallback.After, r.MaxAttempts, r.App.Attempts, r.Worker.Attempts, r.App.Attempts*r.Worker.Attempts)
	}
}

func (a *audit) checkRoute(field, quotasField string, t Target, quotas Quotas, isOnly bool) {
	for _, p := range t.Unmodelled(field) {
		a.report(warning, p.Field, "%s", p.Message)
	}

	input := a.least(smallestInput)
	hold := input + int64(t.MaxTokens)
	for _, q := range []struct {
		name  string
		value *int64
	}{{"tpm", quotas.TPM.Value}, {"rpm", quotas.RPM.Value}, {"daily", quotas.Daily.Value}} {
		switch others := quotas.OtherConsumers.Value; {
		case q.value == nil:
		case *q.value == 0:
			a.report(isOnly, join(quotasField, q.name), "the quota is 0, so every request is throttled")
		case q.name != "rpm" && hold > *q.value:
			a.report(isOnly, join(quotasField, q.name), "every request is throttled: the smallest holds input %d + "+
				"maxTokens %d = %d tokens, more than the quota of %d",
				input, t.MaxTokens, hold, *q.value)
		case q.name == "tpm" && others != nil && hold > *q.value-*others:
			a.report(isOnly && *others >= *q.value, quotasField+".otherConsumers", "others leave tpm %d − %d = %d "+
				"tokens a minute, and the smallest request holds input %d + maxTokens %d = %d",
				*q.value, *others, *q.value-*others, input, t.MaxTokens, hold)
		}
	}
}

func (a *audit) checkContent() {
	accept := a.Task.Accept
	answer := a.Service.Answer
	allows := func(reason string) bool { return slices.Contains(accept.StopReasons, reason) }
	for _, reason := range accept.StopReasons {
		if reason != "end_turn" && reason != "stop_sequence" && reason != "tool_use" {
			a.report(warning, "task.accept.stopReasons",
				"allows %s, so cut, blocked or malformed output counts as a finished task", reason)
		}
	}
	switch isTool := answer != nil && answer.Tool != ""; {
	case isTool && !allows("tool_use"):
		a.report(fatal, "service.answer",
			"is a tool call, which ends with tool_use, but task.accept.stopReasons does not allow that")
	case !isTool && !allows("end_turn") && !allows("stop_sequence"):
		a.report(answer != nil, "task.accept.stopReasons", "allows neither end_turn nor stop_sequence, "+
			"so the inert Bedrock's text is rejected; set service.answer to {tool, input}")
	}
	if other := a.Service.OtherAnswer; other != "" {
		if err := a.CheckText(other); err != nil {
			a.report(fatal, "service.otherAnswer", "fails task.accept: %v", err)
		}
	}
	switch {
	case answer != nil:
		if err := a.CheckText(a.AnswerText()); err != nil {
			a.report(fatal, "service.answer", "fails task.accept: %v", err)
		}
	case accept.Shape != "":
		a.report(warning, "task.accept.shape",
			"the inert Bedrock cannot make up an answer of this shape; set service.answer")
	case accept.Pattern != "":
		a.report(warning, "task.accept.pattern",
			"the inert Bedrock cannot make up an answer that matches; set service.answer")
	}
}

func (a *audit) checkWorkload() {
	ceiling := int64(a.Route.MaxTokens)
	keepsCut := slices.Contains(a.Task.Accept.StopReasons, "max_tokens")
	allCut := !keepsCut && a.least(func(s Slice) int64 { return s.Output.smallest() }) > ceiling
	for i, s := range a.mix() {
		if output := s.Output.Typical(); output > ceiling {
			a.report(allCut, mixField(i, "output"),
				"a typical %q answer is cut: %d tokens is more than route.maxTokens %d", s.Name, output, ceiling)
		}
		if s.Cache != (Cache{}) && !a.Route.Caching {
			a.report(warning, mixField(i, "cache"), "uses the prompt cache, but route.caching is false")
		}
	}

	each := a.meanSettled()
	if each == 0 {
		return
	}
	rate := a.Workload.Rate
	need := func(what string, perTask, limit float64) {
		if limit > 0 && rate*perTask > limit {
			a.report(warning, "workload.rate", "%g tasks a minute × %.0f a task = %.0f, "+
				"more than the %.0f a minute of %s", rate, perTask, rate*perTask, limit, what)
		}
	}
	if tpm := a.Quotas.TPM.Value; tpm != nil {
		need("quotas.tpm", each, float64(*tpm))
	}
	if rpm := a.Quotas.RPM.Value; rpm != nil {
		need("quotas.rpm", float64(a.Task.Calls), float64(*rpm))
	}
	if window := a.Allocation.Window.Duration; window > 0 {
		need("allocation.units", each, float64(*a.Allocation.Units)*float64(time.Minute)/float64(window))
	}
}
