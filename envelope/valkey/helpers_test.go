package valkey_test

import (
	"errors"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/envelope/valkey/valkeytest"
)

const (
	name = "batch"
	key  = "cutoff:{batch}"
	// Tests sleep through a short span, and never reach the end of a long one.
	short = 50 * time.Millisecond
	long  = time.Hour
)

// patient keeps a busy machine from looking like a lost server, and never polls.
var patient = valkey.Options{Timeout: 20 * time.Second, Poll: long}

func span(d time.Duration) envelope.Duration { return envelope.Duration{Duration: d} }

// limits has its time gate at 1 h, its cutoff at 2 h, and forgets a task at 3 h.
func limits(a envelope.Allocation) envelope.Config {
	return envelope.Config{
		Deadline: span(2 * long), Allowance: span(long), Calls: 2, Allocation: a,
		Retry: envelope.Retry{MaxAttempts: 2, Linger: span(long)},
	}
}

func units(n int64) envelope.Config { return limits(envelope.Allocation{Units: &n}) }

func claim(task string, units int64) envelope.Claim {
	now := time.Now()
	return envelope.Claim{Task: task, Intake: now, Now: now, Until: now.Add(long), Units: units}
}

func aged(task string, age time.Duration) envelope.Claim {
	c := claim(task, 1)
	c.Intake = c.Now.Add(-age)
	return c
}

// checked makes a store's decisions, and fails the test if one is not as wanted.
type checked struct {
	t     testing.TB
	store envelope.Store
}

func (c checked) grant(claim envelope.Claim) envelope.Grant {
	c.t.Helper()
	grant, err := c.store.Dispatch(c.t.Context(), claim)
	is(c.t, err, nil)
	return grant
}

func (c checked) refuse(claim envelope.Claim, want error) {
	c.t.Helper()
	_, err := c.store.Dispatch(c.t.Context(), claim)
	is(c.t, err, want)
	if errors.Is(err, envelope.ErrSlotsTaken) != errors.Is(want, envelope.ErrSlotsTaken) {
		c.t.Fatalf("got %v, want %v", err, want)
	}
}

func (c checked) settle(s envelope.Settlement) {
	c.t.Helper()
	is(c.t, c.store.Settle(c.t.Context(), s), nil)
}

func (c checked) spend(g envelope.Grant, units int64) {
	c.t.Helper()
	c.settle(envelope.Settlement{Grant: g, Units: units})
}

func (c checked) abandon(g envelope.Grant) {
	c.t.Helper()
	c.settle(envelope.Settlement{Grant: g, Units: g.Units, Unknown: true})
}

func (c checked) release(g envelope.Grant, want error) {
	c.t.Helper()
	is(c.t, c.store.Release(c.t.Context(), g, time.Now()), want)
}

// free checks that exactly n units are free, and leaves them so.
func (c checked) free(n int64) {
	c.t.Helper()
	task := time.Now().String()
	c.refuse(claim(task, n+1), envelope.RefusedAllocation)
	c.spend(c.grant(claim(task, n)), 0)
}

func is(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for giveUp := time.Now().Add(20 * time.Second); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(giveUp) {
			t.Fatalf("never saw that %s", what)
		}
	}
}

func dial(t testing.TB, url string, options valkey.Options) *valkey.Store {
	t.Helper()
	store, err := valkey.Dial(url, name, options)
	is(t, err, nil)
	t.Cleanup(store.Close)
	return store
}

// fleet is a server with an allocation, and an operator's connection to it.
type fleet struct {
	*valkeytest.Server
	t        testing.TB
	config   envelope.Config
	operator *valkey.Store
}

func newFleet(t testing.TB, config envelope.Config) fleet {
	t.Helper()
	server := valkeytest.Start(t)
	f := fleet{server, t, config, dial(t, server.URL, patient)}
	is(t, f.operator.Create(t.Context(), config), nil)
	return f
}

type worker struct {
	checked
	heard chan bool
}

func (f fleet) join(options valkey.Options) worker {
	f.t.Helper()
	w := worker{checked{f.t, dial(f.t, f.URL, options)}, make(chan bool, 100)}
	is(f.t, w.store.Open(f.t.Context(), f.config, func(stopped bool) { w.heard <- stopped }), nil)
	return w
}

func (w worker) hears(stopped bool) {
	w.t.Helper()
	select {
	case got := <-w.heard:
		if got != stopped {
			w.t.Fatalf("heard stopped=%t", got)
		}
	case <-time.After(20 * time.Second):
		w.t.Fatalf("never heard stopped=%t", stopped)
	}
}

func (f fleet) balance(want valkey.Balance) {
	f.t.Helper()
	got, err := f.operator.Balance(f.t.Context())
	is(f.t, err, nil)
	if diff := cmp.Diff(want, got); diff != "" {
		f.t.Fatalf("balance (-want +got):\n%s", diff)
	}
}
