package rules_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// TestTolerance gives the judge the times of a process, which no real run can hit exactly.
func TestTolerance(t *testing.T) {
	at := func(ms int, kind wire.Kind, task string, number int) wire.Event {
		return wire.Event{At: time.Duration(ms) * time.Millisecond, Kind: kind, Task: task, Number: number,
			Request: &wire.Request{Region: "r", Model: "m", MaxTokens: 10, Invocation: number},
			Reply:   &wire.Reply{StopReason: "end_turn", Usage: &wire.Usage{}}, Answer: &wire.Answer{Released: true}}
	}
	failed := func(e wire.Event) wire.Event {
		e.Reply, e.Answer = &wire.Reply{Error: "503", Status: 503}, &wire.Answer{}
		return e
	}
	start := []wire.Event{at(0, wire.Intake, "a", 0), at(0, wire.Deliver, "a", 1), at(0, wire.Intake, "b", 0), at(0, wire.Sent, "a", 1)}
	stop := []wire.Event{at(1000, wire.Stopping, "", 0), at(1000, wire.Stop, "", 0)}

	for name, c := range map[string]struct {
		events []wire.Event
		broken string
	}{
		"a release seen just after the cutoff": {[]wire.Event{at(9990, wire.Replied, "a", 1), at(10100, wire.Answered, "a", 1)}, "map[]"},
		"a release seen well after it":         {[]wire.Event{at(9990, wire.Replied, "a", 1), at(10250, wire.Answered, "a", 1)}, "map[deadline:1]"},
		"a reply from after it, released":      {[]wire.Event{at(10010, wire.Replied, "a", 1), at(10020, wire.Answered, "a", 1)}, "map[deadline:1]"},
		"a send seen just after Stop":          {append(stop, at(1100, wire.Sent, "b", 1)), "map[]"},
		"a reply from after Stop, released":    {append(stop, at(1010, wire.Replied, "a", 1), at(1020, wire.Answered, "a", 1)), "map[stop:1]"},
		"a failure from after Stop, retried":   {append(stop, failed(at(1010, wire.Replied, "a", 1)), at(1020, wire.Sent, "a", 2)), "map[stop:1]"},
		"a hang-up seen after the next send":   {[]wire.Event{at(500, wire.Sent, "b", 1), at(600, wire.HangUp, "a", 1)}, "map[]"},
		"a slot freed only by a later reply":   {[]wire.Event{at(500, wire.Sent, "b", 1), at(600, wire.Replied, "a", 1)}, "map[allocation:1]"},
	} {
		judge := rules.New(rules.Terms{
			Deadline: 10 * time.Second, Reserve: time.Second, MaxAttempts: 3, Calls: 1, StopReasons: []string{"end_turn"}, Concurrency: new(1),
			Routes: []rules.Route{{Region: "r", Model: "m", MaxTokens: 10, Burndown: 1}}, Tolerance: 250 * time.Millisecond,
		}, nil)
		for _, e := range append(start, c.events...) {
			judge.Observe(&e)
		}
		judge.Advance(9 * time.Second)
		if broken := fmt.Sprint(judge.Broken()); broken != c.broken {
			t.Errorf("%s: broke %s, want %s", name, broken, c.broken)
		}
	}
}
