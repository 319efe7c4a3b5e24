package valkey_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/envelope/valkey/valkeytest"
)

func left(n int64) *int64 { return &n }

func brief(task string, units int64) envelope.Claim {
	c := claim(task, units)
	c.Until = c.Now.Add(short)
	return c
}

func TestBalance(t *testing.T) {
	f := newFleet(t, units(100))
	a, b := f.join(patient), f.join(patient)
	a.grant(claim("awaited", 1))
	b.abandon(b.grant(claim("unknown", 20)))
	a.spend(a.grant(claim("all of it", 30)), 30)
	b.spend(b.grant(claim("overrun", 40)), 60)
	is(t, f.operator.Stop(t.Context()), nil)
	f.balance(valkey.Balance{Stopped: true, Awaited: 1, Reserved: 1, Unknown: 20, Spent: 90, Free: left(-11)})

	newFleet(t, limits(envelope.Allocation{})).balance(valkey.Balance{})
}

func TestWorkersClocksDoNotMatter(t *testing.T) {
	f := newFleet(t, limits(envelope.Allocation{Units: left(100), Window: span(long), Concurrency: new(2)}))
	w := f.join(patient)
	skewed := func(task string, units int64, by time.Duration) envelope.Claim {
		c := claim(task, units)
		c.Intake, c.Now, c.Until = c.Intake.Add(by), c.Now.Add(by), c.Until.Add(by)
		return c
	}
	w.spend(w.grant(skewed("behind", 50, -24*long)), 50)
	w.refuse(skewed("ahead", 51, 24*long), envelope.RefusedAllocation)
	w.grant(skewed("behind", 1, -24*long))
	g := w.grant(skewed("ahead", 1, 24*long))
	w.refuse(skewed("ahead", 1, 48*long), envelope.ErrSlotsTaken)
	is(t, w.store.Release(t.Context(), g, time.Now().Add(24*long)), nil)
}

func TestDeadWorkerFreesItsSlotButNotItsUnits(t *testing.T) {
	f := newFleet(t, limits(envelope.Allocation{Units: left(100), Concurrency: new(2)}))
	slow, other := f.join(patient), f.join(patient)
	other.grant(claim("alive", 10))
	g := slow.grant(brief("a", 60))
	time.Sleep(2 * short)
	other.free(30)
	f.balance(valkey.Balance{Awaited: 1, Reserved: 10, Unknown: 60, Free: left(30)})

	// If it was only slow, its settlement frees no second slot.
	slow.spend(g, 5)
	f.balance(valkey.Balance{Awaited: 1, Reserved: 10, Spent: 5, Free: left(85)})
}

func TestDeadWorkersUnitsLeaveTheWindow(t *testing.T) {
	f := newFleet(t, windowed(100, short))
	w := f.join(patient)
	w.grant(brief("a", 60))
	time.Sleep(2 * short)
	w.free(100)
	f.balance(valkey.Balance{Free: left(100)})
}

func TestSettlingTwiceOrOutOfOrderCountsOnce(t *testing.T) {
	f := newFleet(t, units(100))
	w := f.join(patient)
	a, b := w.grant(claim("a", 60)), w.grant(claim("b", 20))
	w.settle(envelope.Settlement{Grant: a, Units: 5, Late: true})
	w.abandon(a)
	w.spend(a, 5)
	w.abandon(b)
	w.abandon(b)
	f.balance(valkey.Balance{Unknown: 20, Spent: 5, Free: left(75)})
}

func TestFinishedTasksLeaveTheServer(t *testing.T) {
	for _, window := range []time.Duration{0, short} {
		config := windowed(1e6, window)
		config.Deadline, config.Allowance, config.Retry.Linger = span(short), span(0), span(0)
		f := newFleet(t, config)
		w := f.join(patient)
		fields := func() int64 {
			n, err := f.Do("HLEN", key).AsInt64()
			is(t, err, nil)
			return n
		}
		const rounds, tasks = 6, 200
		for round := range rounds {
			for i := range tasks {
				id := strconv.Itoa(round*tasks + i)
				switch i % 4 {
				case 0:
					w.grant(brief(id, 1))
				case 1:
					w.refuse(aged(id, long), envelope.RefusedTime)
				default:
					w.spend(w.grant(claim(id, 1)), 1)
				}
			}
			if n := fields(); n > 2+2*tasks {
				t.Fatalf("window %v: %d fields after round %d", window, n, round)
			}
			time.Sleep(2 * short)
		}
		want := valkey.Balance{Free: left(1e6)}
		if window == 0 {
			want = valkey.Balance{Unknown: 300, Spent: 600, Free: left(1e6 - 900)}
		}
		f.balance(want)
		if n := fields(); n != 2 {
			t.Fatalf("window %v: %d fields are left", window, n)
		}
	}
}

func TestCreateNeverReplaces(t *testing.T) {
	f := newFleet(t, units(100))
	f.join(patient).grant(claim("a", 60))
	is(t, f.operator.Create(t.Context(), f.config), valkey.ErrExists)
	f.balance(valkey.Balance{Awaited: 1, Reserved: 60, Free: left(40)})
}

func TestOtherLimitsAreRefused(t *testing.T) {
	f := newFleet(t, units(100))
	for want, change := range map[string]func(*envelope.Config){
		"allocation.units is unset here and 100 in the store": func(c *envelope.Config) { c.Allocation.Units = nil },
		"allocation.window is 1h0m0s here and unset":          func(c *envelope.Config) { c.Allocation.Window = span(long) },
		"allocation.concurrency is 3 here":                    func(c *envelope.Config) { c.Allocation.Concurrency = new(3) },
		"retry.maxAttempts is 9 here and 2":                   func(c *envelope.Config) { c.Retry.MaxAttempts = 9 },
		"route.burndown is 5 here and 0":                      func(c *envelope.Config) { c.Route.Burndown = 5 },
		"route.model is not the one":                          func(c *envelope.Config) { c.Route.Model = "other" },
		"route.fallback.model is not the one":                 func(c *envelope.Config) { c.Fallback = &envelope.Fallback{} },
		"task.calls is 1 here":                                func(c *envelope.Config) { c.Calls = 1 },
		"the time gate is 59m0s here":                         func(c *envelope.Config) { c.Margin = span(time.Minute) },
		"task.deadline is 3h0m0s here":                        func(c *envelope.Config) { c.Deadline = span(3 * long) },
		"retry.linger is 2h0m0s here":                         func(c *envelope.Config) { c.Retry.Linger = span(0) },
	} {
		config := f.config
		change(&config)
		err := dial(t, f.URL, patient).Open(t.Context(), config, func(bool) {})
		is(t, err, valkey.ErrOtherLimits)
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q lacks %q", err, want)
		}
	}

	running := f.join(patient)
	f.Do("DEL", key)
	is(t, f.operator.Create(t.Context(), units(50)), nil)
	running.refuse(claim("a", 1), valkey.ErrOtherLimits)
}

func TestBadInput(t *testing.T) {
	server := valkeytest.Start(t)
	store := dial(t, server.URL, patient)
	dialError := func(url, name string) error {
		_, err := valkey.Dial(url, name, patient)
		return err
	}
	balanceOf := func(command ...string) error {
		server.Do("DEL", key)
		server.Do(command...)
		_, err := store.Balance(t.Context())
		return err
	}
	for want, err := range map[string]error{
		"needs a name":       dialError(server.URL, ""),
		"looks like a URL":   dialError(server.URL, "valkey://:secret@127.0.0.1"),
		"percent-encode":     dialError("valkey://me:secret/@127.0.0.1", name),
		"at most 10^15":      store.Create(t.Context(), units(1e15+1)),
		"incomplete":         store.Create(t.Context(), envelope.Config{}),
		"WRONGTYPE":          balanceOf("SET", key, "text"),
		"something other":    balanceOf("HSET", key, "terms", "text"),
		"version 2; this bu": balanceOf("HSET", key, "terms", "\x00\x00\x00\x00\x00\x00\x00\x40"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCluster(t *testing.T) {
	server := valkeytest.Start(t, "--cluster-enabled", "yes", "--cluster-port", valkeytest.FreePort(t), "--cluster-announce-ip", "127.0.0.1")
	server.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	eventually(t, "the cluster is up", func() bool {
		info, _ := server.Do("CLUSTER", "INFO").ToString()
		return strings.Contains(info, "cluster_state:ok")
	})
	server.URL = documentedUser(t, server)
	useEveryScript(t, server)
}
