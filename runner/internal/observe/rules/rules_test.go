package rules_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

const s = time.Second

// A run builds a stream of observations. Each send reserves 100 + 100 × 5 = 600 units.
type run struct {
	*rules.Judge
	sends map[string]int
}

func start(change func(*rules.Terms)) *run {
	terms := rules.Terms{
		Deadline: 10 * s, Reserve: 2 * s, MaxAttempts: 2, Calls: 1, StopReasons: []string{"end_turn"},
		Routes: []rules.Route{
			{Name: wire.MainRoute, Region: "r", Model: "m", MaxTokens: 100, Burndown: 5},
			{Name: wire.FallbackRoute, Region: "r2", Model: "m2", MaxTokens: 100, Burndown: 1},
		},
	}
	if change != nil {
		change(&terms)
	}
	r := &run{rules.New(terms, nil), map[string]int{}}
	for _, task := range []string{"a", "b"} {
		r.see(wire.Event{Kind: wire.Intake, Task: task})
	}
	return r.see(wire.Event{Kind: wire.Deliver, Task: "a", Number: 1})
}

func (r *run) see(e wire.Event) *run {
	r.Observe(&e)
	return r
}

func (r *run) sendAs(task string, at time.Duration, changes ...func(*wire.Request)) *run {
	r.sends[task]++
	request := &wire.Request{Route: wire.MainRoute, Region: "r", Model: "m", MaxTokens: 100, Input: 100, MessageBytes: 400}
	request.Invocation = r.sends[task]
	for _, change := range changes {
		change(request)
	}
	return r.see(wire.Event{At: at, Kind: wire.Sent, Task: task, Number: r.sends[task], Request: request})
}

func (r *run) send(at time.Duration, changes ...func(*wire.Request)) *run {
	return r.sendAs("a", at, changes...)
}

func (r *run) reply(at time.Duration, reply wire.Reply) *run {
	return r.see(wire.Event{At: at, Kind: wire.Replied, Task: "a", Number: r.sends["a"], Reply: &reply})
}

func (r *run) answer(at time.Duration, answer wire.Answer) *run {
	return r.see(wire.Event{At: at, Kind: wire.Answered, Task: "a", Number: 1, Answer: &answer})
}

func (r *run) release(at time.Duration) *run { return r.answer(at, wire.Answer{Released: true}) }

func (r *run) mark(at time.Duration, kinds ...wire.Kind) *run {
	for _, kind := range kinds {
		r.see(wire.Event{At: at, Kind: kind})
	}
	return r
}

func (r *run) stop(at time.Duration) *run { return r.mark(at, wire.Stopping, wire.Stop) }

func (r *run) claim(claims ...rules.Claim) *run {
	r.ClaimAll("a", claims)
	return r
}

func (r *run) broken() string {
	r.Finish()
	var names []string
	for _, v := range r.Violations() {
		names = append(names, string(v.Rule))
	}
	return strings.Join(names, " ")
}

var (
	// whole settles at 100 + 20 × 5 = 200 units.
	whole     = wire.Reply{Status: 200, StopReason: "end_turn", Usage: &wire.Usage{Input: 100, Output: 20}}
	truncated = wire.Reply{Status: 200, StopReason: "max_tokens", Usage: whole.Usage}
	throttle  = wire.Reply{Status: 429, Error: "ThrottlingException"}
	delay     = wire.Reply{Status: 429, Error: "ThrottlingException", RetryAfter: 3 * s}
	fault     = wire.Reply{Status: 500, Error: "InternalServerException"}
	// midway is a throttle that comes after the first text.
	midway = wire.Reply{Status: 200, Error: "ThrottlingException", FirstToken: s / 2}
)

func plain() *run    { return start(nil) }
func twoCalls() *run { return start(func(t *rules.Terms) { t.Calls = 2 }) }
func oneSlot() *run  { return start(func(t *rules.Terms) { t.Concurrency = new(1) }) }
func timed() *run    { return start(func(t *rules.Terms) { t.AttemptTimeout = 3 * s }) }

func units(n int64, window time.Duration) *run {
	return start(func(t *rules.Terms) {
		t.Units = &n
		t.Window = window
	})
}

func body(n int) func(*wire.Request)      { return func(r *wire.Request) { r.Body = n } }
func ceiling(n int64) func(*wire.Request) { return func(r *wire.Request) { r.MaxTokens = n } }
func size(n int) func(*wire.Request)      { return func(r *wire.Request) { r.MessageBytes = n } }

func to(route, region, model string) func(*wire.Request) {
	return func(r *wire.Request) {
		r.Route = route
		r.Region = region
		r.Model = model
	}
}

func TestEachRuleOnBothSidesOfItsBoundary(t *testing.T) {
	sent := func() *run { return plain().send(0) }
	retried := func() *run { return sent().reply(s, throttle).send(s) }
	answered := func() *run { return sent().reply(s, whole) }
	secondCall := func() *run { return twoCalls().send(0, body(1)).reply(s, whole).send(s, body(2)) }
	quoting := func(task string) wire.Answer {
		return wire.Answer{Released: true, Quotes: []wire.Ref{{Task: task, Number: 1}}}
	}

	for _, c := range []struct {
		name         string
		rule         rules.Rule
		kept, broken *run
	}{
		{"a task's sends", rules.AttemptBudget, retried(), retried().send(s)},
		{"a call's sends", rules.AttemptBudget,
			secondCall().send(s, body(2)),
			secondCall().send(s, body(2)).send(s, body(2))},

		{"the last start", rules.Deadline, plain().send(8*s - 1), plain().send(8 * s)},
		{"the last release", rules.Deadline, answered().release(10*s - 1), answered().release(10 * s)},
		{"the last failure", rules.Deadline, plain().answer(10*s, wire.Answer{}), plain().answer(10*s+1, wire.Answer{})},
		{"no answer", rules.Deadline, plain().mark(10*s-1, wire.End), plain().mark(10*s, wire.End)},

		{"the end of a delay", rules.RetryAfter, sent().reply(s, delay).send(4 * s), sent().reply(s, delay).send(4*s - 1)},

		{"the last unit", rules.Allocation, units(600, 0).send(0), units(599, 0).send(0)},
		{"a reply settles at its usage", rules.Allocation,
			units(800, 0).send(0).reply(s, whole).sendAs("b", s),
			units(799, 0).send(0).reply(s, whole).sendAs("b", s)},
		{"a throttle is free, and a fault may not be", rules.Allocation,
			units(600, 0).send(0).reply(s, throttle).send(s),
			units(600, 0).send(0).reply(s, fault).send(s)},
		{"nor is a throttle after the first token", rules.Allocation,
			units(1200, 0).send(0).reply(s, midway).send(s),
			units(1199, 0).send(0).reply(s, midway).send(s)},
		{"each route has its own burndown", rules.Allocation,
			units(200, 0).send(0, to(wire.FallbackRoute, "r2", "m2")),
			units(199, 0).send(0, to(wire.FallbackRoute, "r2", "m2"))},
		{"the end of a window", rules.Allocation,
			units(600, 5*s).send(0).reply(s, whole).sendAs("b", 5*s),
			units(600, 5*s).send(0).reply(s, whole).sendAs("b", 5*s-1)},
		{"the last slot", rules.Allocation,
			oneSlot().send(0).reply(s, whole).sendAs("b", s),
			oneSlot().send(0).sendAs("b", s)},

		{"a send at Stop", rules.Stop, plain().send(s).stop(s), plain().stop(s).send(s)},
		{"a release at Stop", rules.Stop, answered().release(s).stop(s), answered().stop(s).release(s)},
		{"a reply from before Stop", rules.Stop,
			plain().stop(0).mark(s, wire.Resume).send(s).reply(2*s, whole).release(2 * s),
			sent().stop(0).mark(s, wire.Resume).reply(2*s, whole).release(2 * s)},

		{"a second release", rules.Release, answered().release(s), answered().release(s).release(s)},
		{"a release with no send", rules.Release, plain().answer(s, wire.Answer{}), plain().release(s)},
		{"a truncated reply", rules.Release,
			sent().reply(s, truncated).answer(s, wire.Answer{}),
			sent().reply(s, truncated).release(s)},
		{"another task's text", rules.Release, answered().answer(s, quoting("a")), answered().answer(s, quoting("b"))},
		{"a reply at the attempt's timeout", rules.Release,
			timed().send(0).reply(3*s-1, whole).release(3 * s),
			timed().send(0).reply(3*s, whole).release(3 * s)},
		{"a retry that asks for less", rules.Release,
			sent().reply(s, throttle).send(s, size(384)).reply(2*s, whole).release(2 * s),
			sent().reply(s, throttle).send(s, size(383)).reply(2*s, whole).release(2 * s)},
		{"too few calls", rules.Release,
			secondCall().reply(2*s, whole).release(2 * s),
			secondCall().reply(2*s, fault).release(2 * s)},

		{"the highest ceiling", rules.Binding, plain().send(0, ceiling(100)), plain().send(0, ceiling(101))},
		{"a route's own Region", rules.Binding,
			plain().send(0, to(wire.FallbackRoute, "r2", "m2")),
			plain().send(0, to(wire.FallbackRoute, "r", "m2"))},
		{"a route's own model", rules.Binding, plain().send(0, to(wire.MainRoute, "r", "m")), plain().send(0, to(wire.MainRoute, "r", "m2"))},

		{"the count of attempts", rules.Accounting,
			sent().claim(rules.Claim{}),
			retried().claim(rules.Claim{Error: throttle.Error})},
		{"usage", rules.Accounting,
			answered().release(s).claim(rules.Claim{Usage: &wire.Usage{Input: 100, Output: 20}}),
			answered().release(s).claim(rules.Claim{Usage: &wire.Usage{Input: 100, Output: 19}})},
		{"UNKNOWN is not zero", rules.Accounting,
			sent().reply(s, fault).claim(rules.Claim{Error: fault.Error}),
			sent().reply(s, fault).claim(rules.Claim{Error: fault.Error, Usage: &wire.Usage{}})},
		{"what the caller is told", rules.Accounting,
			sent().reply(s, fault).answer(s, wire.Answer{Blames: fault.Error}),
			sent().reply(s, fault).answer(s, wire.Answer{Blames: throttle.Error})},
	} {
		kept := c.kept.broken()
		broken := c.broken.broken()
		if kept != "" || broken != string(c.rule) {
			t.Errorf("%s: the two sides broke %q and %q, want nothing and %s", c.name, kept, broken, c.rule)
		}
	}
}

func TestAttemptsFallIntoCalls(t *testing.T) {
	first := func() *run { return twoCalls().send(0, body(1)) }
	for _, c := range []struct {
		name string
		run  *run
		want string
	}{
		{"a task of one call may change its body", plain().send(0, body(1)).reply(s, fault).send(s, body(2)), "[1 1]"},
		{"a retry", first().reply(s, fault).send(s, body(1)), "[1 1]"},
		{"the same question, once it was answered", first().reply(s, whole).send(s, body(1)), "[1 2]"},
		{"a retry with another ceiling", first().reply(s, fault).send(s, body(1), ceiling(50)), "[1 1]"},
		{"two ceilings side by side", first().send(0, body(1), ceiling(50)).reply(s, fault).send(s, body(1)), "[1 2 1]"},
		{"calls side by side, and a retry of the first", first().send(0, body(2)).send(s, body(1)), "[1 2 1]"},
	} {
		var calls []int
		for _, a := range c.run.Task("a").Attempts {
			calls = append(calls, a.Call.Number)
		}
		if fmt.Sprint(calls) != c.want {
			t.Errorf("%s: the attempts are for calls %v, want %s", c.name, calls, c.want)
		}
	}
}

func TestDispositions(t *testing.T) {
	sent := func() *run { return plain().send(0) }
	none := wire.Answer{}
	for want, r := range map[string]*run{
		"accepted ":            sent().reply(s, whole).release(s),
		"declined time":        plain().answer(8*s, none),
		"stopped stop":         sent().stop(s).answer(s, none),
		"late time":            sent().answer(10*s, none).reply(11*s, whole),
		"rejected truncated":   sent().reply(s, truncated).answer(s, none),
		"rejected content":     sent().reply(s, whole).answer(s, none),
		"unresolved time":      sent().answer(10*s, none),
		"expired time":         sent().reply(5*s, delay).answer(5*s, none),
		"unavailable ":         sent().reply(5*s-1, delay).answer(5*s-1, none),
		"unavailable attempts": sent().reply(s, fault).send(s).reply(2*s, fault).answer(2*s, none),
	} {
		disposition, reason := r.Task("a").Disposition()
		if disposition+" "+reason != want {
			t.Errorf("got %q for %q, want %q", disposition, reason, want)
		}
	}
}
