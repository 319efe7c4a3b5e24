package feed_test

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/feed"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

const s = time.Second

var terms = rules.Terms{
	Deadline: 10 * s, Reserve: 2 * s, MaxAttempts: 2, Calls: 1, StopReasons: []string{"end_turn"},
	Routes: []rules.Route{{Name: ledger.MainRoute, Region: "r", Model: "m", MaxTokens: 100, Burndown: 1}},
}

func send(at time.Duration, attempt int) ledger.Event {
	request := &ledger.Request{Route: ledger.MainRoute, MaxTokens: 100, InputTokens: 100, Reserved: 200}
	return ledger.Event{Kind: ledger.Dispatch, Elapsed: at, Call: 1, Attempt: attempt, Layer: ledger.LayerFirst, Request: request}
}

func reply(at time.Duration, attempt int, response ledger.Response) ledger.Event {
	return ledger.Event{Kind: ledger.Reply, Elapsed: at, Call: 1, Attempt: attempt, Response: &response}
}

func release(at time.Duration) ledger.Event {
	return ledger.Event{Kind: ledger.Release, Elapsed: at, Call: 1, Attempt: 1}
}

// judged writes one task's events to a ledger, and names the rules that it shows broken.
func judged(t *testing.T, terms rules.Terms, events []ledger.Event) (task *rules.Task, broken string) {
	path := filepath.Join(t.TempDir(), "ledger.jsonl")
	file, err := ledger.OpenFile(path, ledger.FileOptions{})
	if err != nil {
		t.Fatal(err)
	}
	opening := []ledger.Event{
		{Kind: ledger.Open, Terms: &ledger.Terms{Deadline: terms.Deadline, MaxAttempts: terms.MaxAttempts, Calls: terms.Calls}},
		{Kind: ledger.Intake},
		{Kind: ledger.Start},
	}
	for _, e := range append(opening, events...) {
		e.Time = time.Unix(1e9, 0).Add(e.Elapsed)
		if e.Kind != ledger.Open {
			e.Task = "a"
		}
		if err := file.Append(e); err != nil {
			t.Fatal(err)
		}
	}
	if err := file.Close(); err != nil {
		t.Fatal(err)
	}

	var names []string
	visit := func(h *ledger.History) error {
		var violations []rules.Violation
		task, violations = feed.History(h, terms, false)
		for _, v := range violations {
			names = append(names, string(v.Rule))
		}
		return nil
	}
	_, err = ledger.Replay{Visit: visit, Keep: func(string) bool { return true }}.Files(path)
	if err != nil {
		t.Fatal(err)
	}
	return task, strings.Join(names, " ")
}

func TestALedgerIsHeldToTheRules(t *testing.T) {
	whole := ledger.Response{Status: 200, StopReason: "end_turn", Final: true, Usage: &ledger.Usage{}}
	truncated := ledger.Response{Status: 200, StopReason: "max_tokens", Final: true, Usage: &ledger.Usage{}}
	delay := ledger.Response{Status: 429, Error: "ThrottlingException", RetryAfter: 3 * s}
	gaveUp := ledger.Event{Kind: ledger.Answer, Elapsed: 10*s + time.Millisecond, Disposition: ledger.Unresolved, Reason: ledger.ReasonTime}

	for _, c := range []struct {
		name   string
		events []ledger.Event
		want   string
	}{
		{"all at its last moment", []ledger.Event{send(8*s-1, 1), reply(9*s, 1, whole), release(10*s - 1)}, ""},
		{"a caller woken just after the cutoff", []ledger.Event{send(0, 1), gaveUp}, ""},
		{"a late start", []ledger.Event{send(8*s, 1)}, "deadline"},
		{"a late release", []ledger.Event{send(0, 1), reply(s, 1, whole), release(10 * s)}, "deadline"},
		{"a send too many", []ledger.Event{send(0, 1), send(s, 2), send(2*s, 3)}, "attempt-budget"},
		{"a delay cut short", []ledger.Event{send(0, 1), reply(s, 1, delay), send(4*s-1, 2)}, "retry-after"},
		{"a truncated answer", []ledger.Event{send(0, 1), reply(s, 1, truncated), release(s)}, "release"},
	} {
		_, got := judged(t, terms, c.events)
		if got != c.want {
			t.Errorf("%s: broke %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAWorkerRetryBeginsTheCallsAgain(t *testing.T) {
	twoCalls := terms
	twoCalls.Calls = 2
	first := ledger.Response{Status: 200, StopReason: "end_turn", Usage: &ledger.Usage{}}
	throttle := ledger.Response{Status: 429, Error: "ThrottlingException"}
	events := []ledger.Event{
		send(0, 1), reply(s, 1, first), send(s, 2), reply(2*s, 2, throttle),
		send(2*s, 3), reply(3*s, 3, first), send(3*s, 4), reply(4*s, 4, throttle),
		{Kind: ledger.Answer, Elapsed: 4 * s, Disposition: ledger.Unavailable, Reason: ledger.ReasonAttempts},
	}
	events[4].Layer = ledger.LayerWorker
	for _, i := range []int{2, 3, 6, 7} {
		events[i].Call = 2
	}
	task, broken := judged(t, twoCalls, events)
	disposition, _ := task.Disposition()
	if disposition != "unavailable" || broken != "" {
		t.Errorf("the task is %s, and broke %q", disposition, broken)
	}
}

func TestALedgerMayBeOpenedAfterTheRunBegan(t *testing.T) {
	observed := []*wire.Event{
		{At: 5 * s, Kind: wire.Intake, Task: "a"},
		{At: 5 * s, Kind: wire.Sent, Task: "a", Number: 1, Request: &wire.Request{Region: "r", Model: "m"}},
	}
	opened := time.Unix(1e9, 0)
	account := []*ledger.Event{
		{Kind: ledger.Open, Time: opened},
		{Kind: ledger.Intake, Time: opened, Task: "a"},
		{Kind: ledger.Dispatch, Time: opened, Task: "a", Attempt: 1},
	}
	judge := rules.New(terms, nil)
	feed.Run(judge, slices.Values(observed), slices.Values(account), nil)
	judge.Finish()
	if violations := judge.Violations(); len(violations) > 0 {
		t.Error(violations)
	}
}
