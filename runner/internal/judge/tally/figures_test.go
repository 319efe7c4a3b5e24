package tally_test

import (
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

func TestTaskTimesAreThoseOfTasksThatEnded(t *testing.T) {
	terms := rules.Terms{Deadline: 10 * time.Second, MaxAttempts: 1, Calls: 1, Routes: []rules.Route{{}}}
	// sent gives a task that was answered at that time, or never if it is 0.
	sent := func(answered time.Duration) *rules.Task {
		judge := rules.New(terms, nil)
		for _, kind := range []wire.Kind{wire.Intake, wire.Deliver, wire.Sent} {
			judge.Observe(&wire.Event{Kind: kind, Task: "a", Number: 1, Request: &wire.Request{}})
		}
		if answered > 0 {
			judge.Observe(&wire.Event{At: answered, Kind: wire.Answered, Task: "a", Number: 1, Answer: &wire.Answer{}})
		}
		return judge.Task("a")
	}

	sum := tally.NewSum()
	for _, seconds := range []time.Duration{1, 2, 3} {
		sum.Add(sent(seconds*time.Second), &terms, 0)
	}
	// The process of this one was killed.
	sum.Add(sent(0), &terms, time.Millisecond)
	times := sum.Total().TaskTime
	if times.P50.Round(10*time.Millisecond) != 2*time.Second || times.P95 != 3*time.Second {
		t.Errorf("the times are %+v", times)
	}

	// This one hung.
	sum.Add(sent(0), &terms, time.Minute)
	if longest := sum.Total().TaskTime.Max; longest != time.Minute {
		t.Errorf("the longest time is %v", longest)
	}
}
