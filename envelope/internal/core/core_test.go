package core_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cutoff/cutoff/envelope/internal/core"
	"github.com/cutoff/cutoff/envelope/ledger"
)

// pause is a transport that only takes time.
type pause time.Duration

func (p pause) Exchange()              { time.Sleep(time.Duration(p)) }
func (pause) HearLate(context.Context) {}

// ask is the smallest adapter: one call of up to two attempts, which each reserve 200 units.
func ask(task *core.Task, takes pause, replies []core.Reply) {
	if !task.Admit(nil) {
		return
	}
	call := task.BeginCall(1)
	call.ChooseRoute()
	call.Size = core.Size{Input: 100, MaxTokens: 100}
	for _, reply := range replies {
		attempt, err := call.Dispatch()
		if err != nil {
			return
		}
		attempt.Detach(task.Context())
		if attempt.Await(takes) != nil {
			return
		}
		attempt.Settle(reply)
		if reply.Err == nil && attempt.Validate(core.Content{StopReason: reply.StopReason, Text: "An answer."}) {
			attempt.Release()
		}
	}
}

func TestAnAdapterNeedsNoSDK(t *testing.T) {
	once := core.Layer{Attempts: 1, Jitter: "none"}
	config := core.Config{
		Deadline:   core.Duration{Duration: 10 * time.Second},
		Calls:      1,
		Accept:     core.Accept{StopReasons: []string{"end_turn"}},
		Route:      core.Route{Region: "r", Model: "m", MaxTokens: 100, Burndown: 1, Tier: "standard"},
		Allocation: core.Allocation{Units: new(int64(200))},
		Retry: core.Retry{
			MaxAttempts: 2,
			SDK:         core.SDKRetry{Mode: "standard", Attempts: 1},
			App:         once,
			Gateway:     core.Gateway{Layer: once},
			Worker:      once,
		},
	}
	whole := core.Reply{Status: 200, StopReason: "end_turn", Usage: &ledger.Usage{Input: 100, Output: 10}}
	throttle := core.Reply{Status: 429, Err: errors.New("throttled"), ErrorType: "ThrottlingException"}
	midway := throttle
	midway.FirstToken = time.Millisecond

	for _, c := range []struct {
		name    string
		takes   time.Duration
		replies []core.Reply
		want    ledger.Disposition
		reason  ledger.Reason
	}{
		{"a reply just in time", 10*time.Second - 1, []core.Reply{whole}, ledger.Accepted, ""},
		{"a reply at the cutoff", 10 * time.Second, []core.Reply{whole}, ledger.Unresolved, ledger.ReasonTime},
		{"a throttle frees its units", time.Second, []core.Reply{throttle, whole}, ledger.Accepted, ""},
		{"one after the first token does not", time.Second, []core.Reply{midway, whole}, ledger.Unavailable, ledger.ReasonAllocation},
	} {
		synctest.Test(t, func(t *testing.T) {
			settings, err := core.NewSettings(config)
			if err != nil {
				t.Fatal(err)
			}
			engine, err := core.New(settings, core.Options{})
			if err != nil {
				t.Fatal(err)
			}
			task, refusal := engine.Begin(t.Context(), settings, core.Work{ID: "a", Intake: time.Now()})
			if refusal != nil {
				t.Fatal(refusal)
			}
			ask(task, pause(c.takes), c.replies)
			outcome, _ := task.Answer()
			task.Leave()
			if outcome.Disposition != c.want || outcome.Reason != c.reason {
				t.Errorf("%s: got %+v, want %s (%s)", c.name, outcome, c.want, c.reason)
			}
			if err := engine.Close(); err != nil {
				t.Error(err)
			}
		})
	}
}
