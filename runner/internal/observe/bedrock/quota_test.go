package bedrock

import (
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// A step asks for tokens, or settles the hold of the first step.
type step struct {
	at          time.Duration
	ask, settle int64
	throttle    wire.Cause
}

func TestQuotasAtTheirBoundaries(t *testing.T) {
	const (
		s      = time.Second
		minute = time.Minute
		day    = 24 * time.Hour
	)
	all := []string{"fixed", "sliding", "bucket"}
	windows := all[:2]
	tpm := Limits{TPM: new(int64(600))}
	for _, c := range []struct {
		name    string
		refills []string
		limits  Limits
		steps   []step
	}{
		{"the last token fits, and no more", all, tpm, []step{{ask: 599}, {ask: 1}, {ask: 1, throttle: wire.CauseTPM}}},
		{"a throttle costs nothing", all, tpm, []step{{ask: 601, throttle: wire.CauseTPM}, {ask: 600}}},
		{"a quota of 0 takes nothing", all, Limits{TPM: new(int64(0))}, []step{{at: day, ask: 1, throttle: wire.CauseTPM}}},
		{"no limit is not enforced", all, Limits{}, []step{{ask: 1e12}}},
		{"idle time is not saved up", all, tpm, []step{{at: time.Hour, ask: 601, throttle: wire.CauseTPM}}},
		{"settling returns what was not used", all, tpm, []step{
			{ask: 600}, {settle: 100}, {ask: 501, throttle: wire.CauseTPM}, {ask: 500},
		}},
		{"settling takes what was used beyond the hold", all, tpm, []step{
			{ask: 100}, {settle: 500}, {ask: 101, throttle: wire.CauseTPM}, {ask: 100},
		}},
		{"other consumers are blamed only for what would have fitted", all, Limits{TPM: tpm.TPM, Others: 200}, []step{
			{ask: 601, throttle: wire.CauseTPM},
			{ask: 600, throttle: wire.CauseNeighbour},
			{ask: 401, throttle: wire.CauseNeighbour},
			{ask: 400},
		}},
		{"requests are counted whatever their size", all, Limits{RPM: new(int64(2))}, []step{
			{ask: 1e9}, {ask: 1}, {ask: 1, throttle: wire.CauseRPM}, {at: minute, ask: 1},
		}},
		{"the daily quota is named first, and lasts to the day's end", all, Limits{TPM: tpm.TPM, Daily: tpm.TPM}, []step{
			{ask: 600}, {ask: 1, throttle: wire.CauseDaily}, {at: day - 1, ask: 1, throttle: wire.CauseDaily}, {at: day, ask: 600},
		}},
		{"the daily quota is settled too", all, Limits{Daily: tpm.TPM}, []step{
			{ask: 600}, {at: time.Hour, settle: 100}, {at: time.Hour, ask: 500}, {at: time.Hour, ask: 1, throttle: wire.CauseDaily},
		}},
		{"a fixed window ends on the minute", all[:1], tpm, []step{
			{at: 50 * s, ask: 600}, {at: minute - 1, ask: 1, throttle: wire.CauseTPM}, {at: minute, ask: 600},
		}},
		{"a sliding window ends a minute after the send", all[1:2], tpm, []step{
			{at: 50 * s, ask: 600}, {at: 110*s - 1, ask: 1, throttle: wire.CauseTPM}, {at: 110 * s, ask: 600},
		}},
		{"a refund is lost with its window", windows, tpm, []step{
			{ask: 600}, {at: minute, ask: 600}, {at: minute, settle: 1}, {at: minute, ask: 1, throttle: wire.CauseTPM},
		}},
		{"an overrun goes to the present fixed window", all[:1], tpm, []step{
			{ask: 100}, {at: minute, settle: 200}, {at: minute, ask: 501, throttle: wire.CauseTPM}, {at: minute, ask: 500},
		}},
		{"a bucket refills evenly", all[2:], tpm, []step{
			{ask: 600}, {at: 30 * s, ask: 301, throttle: wire.CauseTPM}, {at: 30 * s, ask: 300},
		}},
		{"a refund does not overfill a bucket", all[2:], tpm, []step{
			{ask: 600}, {at: 30 * s, settle: 1}, {at: 30 * s, ask: 601, throttle: wire.CauseTPM}, {at: 30 * s, ask: 600},
		}},
		{"an overrun leaves a bucket in debt", all[2:], tpm, []step{
			{ask: 600}, {settle: 900}, {at: 30 * s, ask: 1, throttle: wire.CauseTPM}, {at: 31 * s, ask: 10},
		}},
	} {
		for _, refill := range c.refills {
			t.Run(c.name+"/"+refill, func(t *testing.T) { play(t, newQuota(c.limits, refill), c.steps) })
		}
	}
}

func TestRefillsAreCompared(t *testing.T) {
	for _, c := range []struct {
		name, refill string
		steps        []step
		agree        bool
	}{
		{"all have room", "sliding", []step{{ask: 600}, {settle: 100}, {ask: 500}}, true},
		{"its own rule throttles", "sliding", []step{{ask: 601, throttle: wire.CauseTPM}}, false},
		{"another would", "fixed", []step{{at: 50 * time.Second, ask: 600}, {at: time.Minute, ask: 600}}, false},
		{"another would, for an overrun", "sliding", []step{
			{ask: 100}, {at: time.Minute, settle: 200}, {at: time.Minute, ask: 501},
		}, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			b := New(Config{
				Routes: []Route{{}}, Pools: []Limits{{TPM: new(int64(600))}},
				Refill: c.refill, OtherRefills: []string{"sliding", "fixed", "bucket"},
			})
			play(t, b.quotas[0], c.steps)
			if b.AnyRefill() != c.agree {
				t.Errorf("the rules agree: %v, want %v", !c.agree, c.agree)
			}
		})
	}
}

func play(t *testing.T, q *quota, steps []step) {
	final := steps[0].ask
	for _, step := range steps {
		if step.settle > 0 {
			final = step.settle
		}
	}
	var first *hold
	for i, step := range steps {
		var throttle wire.Cause
		switch {
		case i == 0:
			first, throttle = q.take(step.at, step.ask, final)
		case step.settle > 0:
			q.settle(step.at, first)
		default:
			_, throttle = q.take(step.at, step.ask, step.ask)
		}
		if throttle != step.throttle {
			t.Errorf("step %d was throttled for %q, want %q", i+1, throttle, step.throttle)
		}
	}
}
