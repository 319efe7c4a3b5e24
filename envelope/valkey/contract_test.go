package valkey_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope"
)

func openMemory(t *testing.T, config envelope.Config) checked {
	store := envelope.NewMemoryStore()
	is(t, store.Open(t.Context(), config, func(bool) {}), nil)
	return checked{t, store}
}

func openValkey(t *testing.T, config envelope.Config) checked {
	return newFleet(t, config).join(patient).checked
}

func windowed(n int64, window time.Duration) envelope.Config {
	return limits(envelope.Allocation{Units: &n, Window: span(window)})
}

func withoutAllowance() envelope.Config {
	config := units(100)
	config.Allowance, config.Validation, config.Margin = span(0), span(time.Minute), span(time.Minute)
	return config
}

func withOffline(config envelope.Config, deadline time.Duration) envelope.Config {
	config.OfflineDeadline = span(deadline)
	return config
}

func offline(c envelope.Claim) envelope.Claim {
	c.Offline = true
	return c
}

// contract is what [envelope.Store] promises.
var contract = []struct {
	name   string
	config envelope.Config
	check  func(*testing.T, checked)
}{
	{"a reservation fits exactly or not at all", units(100), func(_ *testing.T, s checked) {
		s.grant(claim("a", 60))
		s.free(40)
	}},
	{"no limit is no limit", limits(envelope.Allocation{}), func(_ *testing.T, s checked) {
		for i := range 20 {
			s.grant(claim(strconv.Itoa(i), 1e14))
		}
	}},
	{"a limit of zero is a limit", units(0), func(_ *testing.T, s checked) {
		s.refuse(claim("a", 1), envelope.RefusedAllocation)
	}},
	{"the largest limit is exact", units(1e15), func(_ *testing.T, s checked) {
		s.spend(s.grant(claim("a", 1e15-1)), 1e15-3)
		s.free(3)
	}},
	{"known usage replaces the reservation, even above it", units(100), func(_ *testing.T, s checked) {
		s.spend(s.grant(claim("a", 60)), 10)
		s.free(90)
		s.spend(s.grant(claim("b", 60)), 91)
		s.refuse(claim("c", 0), envelope.RefusedAllocation)
	}},
	{"unknown usage stays held until a late reply", units(100), func(_ *testing.T, s checked) {
		g := s.grant(claim("a", 60))
		s.abandon(g)
		s.free(40)
		s.settle(envelope.Settlement{Grant: g, Units: 5, Late: true})
		s.free(95)
	}},
	{"a slot is freed once, and is checked before units", limits(envelope.Allocation{Concurrency: new(1), Units: new(int64(9))}), func(_ *testing.T, s checked) {
		g := s.grant(claim("a", 1))
		s.refuse(claim("b", 10), envelope.ErrSlotsTaken)
		s.abandon(g)
		s.grant(claim("b", 1))
		s.settle(envelope.Settlement{Grant: g, Units: 1, Late: true})
		s.refuse(claim("c", 1), envelope.ErrSlotsTaken)
	}},
	{"each call has its own attempts, and a refusal uses none", units(100), func(t *testing.T, s checked) {
		s.refuse(claim("a", 101), envelope.RefusedAllocation)
		c := claim("a", 1)
		for i, call := range []int{0, 1, 1, 0} {
			c.Call = call
			if g := s.grant(c); g.Attempt != i+1 || g.Sends != i/2+1 || g.Task != "a" || g.Units != 1 {
				t.Fatalf("grant %d is %+v", i+1, g)
			}
		}
		s.refuse(c, envelope.RefusedAttempts)
	}},
	{"any text is a task's ID", units(100), func(t *testing.T, s checked) {
		for _, id := range []string{"state", "erms", "terms", "h\x00\x00", "{a}", "é \r\n\xff"} {
			g := s.grant(claim(id, 10))
			if g.Attempt != 1 {
				t.Fatalf("%q: %+v", id, g)
			}
			s.spend(g, 1)
			s.release(g, nil)
		}
		s.free(94)
	}},
	{"the first intake counts, even if it was refused", units(100), func(_ *testing.T, s checked) {
		s.refuse(aged("a", long), envelope.RefusedTime)
		s.refuse(claim("a", 1), envelope.RefusedTime)
		s.grant(aged("b", long-time.Minute))
	}},
	{"with no allowance, the gate keeps validation and margin", withoutAllowance(), func(_ *testing.T, s checked) {
		s.grant(aged("a", 2*long-3*time.Minute))
		s.refuse(aged("b", 2*long-2*time.Minute), envelope.RefusedTime)
	}},
	{"an offline task has its own gate, cutoff and memory", withOffline(units(100), 9*long), func(_ *testing.T, s checked) {
		s.release(s.grant(offline(aged("a", 8*long-time.Minute))), nil)
		s.refuse(claim("a", 1), envelope.ErrAlreadyReleased)
		s.refuse(offline(aged("b", 8*long)), envelope.RefusedTime)
		s.refuse(aged("c", long), envelope.RefusedTime)
		s.refuse(offline(aged("c", long)), envelope.RefusedTime)
		s.release(s.grant(offline(claim("d", 1))), nil)
		s.free(98)
	}},
	{"with no deadline of its own, an offline task is like any other", units(100), func(_ *testing.T, s checked) {
		s.refuse(offline(aged("a", long)), envelope.RefusedTime)
	}},
	{"a task is forgotten after its cutoff and linger", units(100), func(_ *testing.T, s checked) {
		s.refuse(aged("a", 3*long-short), envelope.RefusedTime)
		time.Sleep(2 * short)
		s.grant(claim("a", 1))
	}},
	{"Retry-After binds the task alone, until it ends", units(100), func(_ *testing.T, s checked) {
		first, second := s.grant(claim("a", 1)), claim("a", 1)
		second.Call = 1
		other := s.grant(second)
		s.settle(envelope.Settlement{Grant: first, NotBefore: time.Now().Add(long)})
		s.settle(envelope.Settlement{Grant: other, NotBefore: time.Now().Add(short)})
		s.settle(envelope.Settlement{Grant: s.grant(claim("b", 1)), NotBefore: time.Now().Add(short)})
		time.Sleep(2 * short)
		s.refuse(claim("a", 1), envelope.RefusedTime)
		s.grant(claim("b", 1))
	}},
	{"units count within the window", windowed(100, long), func(_ *testing.T, s checked) {
		s.spend(s.grant(claim("a", 60)), 30)
		s.abandon(s.grant(claim("b", 20)))
		s.free(50)
	}},
	{"units leave the window unless awaited", windowed(100, short), func(_ *testing.T, s checked) {
		awaited, abandoned := s.grant(claim("a", 10)), s.grant(claim("b", 20))
		s.abandon(abandoned)
		s.spend(s.grant(claim("c", 30)), 30)
		time.Sleep(2 * short)
		s.free(90)
		s.settle(envelope.Settlement{Grant: abandoned, Units: 70, Late: true})
		s.spend(awaited, 50)
		s.free(100)
	}},
	{"a task is released once", units(100), func(_ *testing.T, s checked) {
		first, second := s.grant(claim("a", 1)), s.grant(claim("a", 1))
		s.release(second, nil)
		s.release(first, envelope.ErrAlreadyReleased)
		s.refuse(claim("a", 1), envelope.ErrAlreadyReleased)
	}},
	{"nothing is released at the cutoff", envelope.Config{Deadline: span(10 * short), Calls: 1, Retry: envelope.Retry{MaxAttempts: 1, Linger: span(long)}}, func(_ *testing.T, s checked) {
		g := s.grant(claim("a", 1))
		time.Sleep(11 * short)
		s.release(g, envelope.RefusedTime)
	}},
	{"nothing crosses a Stop, and resuming refreshes nothing", units(100), func(t *testing.T, s checked) {
		before := s.grant(claim("a", 60))
		is(t, s.store.Stop(t.Context()), nil)
		s.refuse(claim("b", 1), envelope.RefusedStop)
		s.release(before, envelope.RefusedStop)
		s.spend(before, 50)
		is(t, s.store.Resume(t.Context()), nil)
		s.release(before, envelope.RefusedStop)
		s.free(50)
		after := s.grant(claim("a", 1))
		s.refuse(claim("a", 1), envelope.RefusedAttempts)
		s.release(after, nil)
	}},
	{"refusals come in order", units(2), func(t *testing.T, s checked) {
		s.release(s.grant(claim("released", 0)), nil)
		s.grant(claim("a", 1))
		s.settle(envelope.Settlement{Grant: s.grant(claim("a", 1)), Units: 1, NotBefore: time.Now().Add(long)})
		s.refuse(aged("old", long), envelope.RefusedTime)
		s.refuse(claim("a", 1), envelope.RefusedAttempts)
		is(t, s.store.Stop(t.Context()), nil)
		s.refuse(claim("a", 1), envelope.RefusedStop)
		s.refuse(claim("released", 1), envelope.ErrAlreadyReleased)
	}},
	{"racing callers share the limit", units(100), func(t *testing.T, s checked) {
		var granted atomic.Int64
		var callers sync.WaitGroup
		for i := range 64 {
			callers.Go(func() {
				if _, err := s.store.Dispatch(t.Context(), claim(strconv.Itoa(i), 7)); err == nil {
					granted.Add(1)
				} else if !errors.Is(err, envelope.RefusedAllocation) {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		if granted.Load() != 14 {
			t.Fatalf("%d were granted", granted.Load())
		}
	}},
	{"a reload or a successor finds all as it was", units(100), func(t *testing.T, s checked) {
		s.release(s.grant(claim("a", 60)), nil)
		is(t, s.store.Stop(t.Context()), nil)
		is(t, s.store.Open(t.Context(), units(100), func(bool) {}), nil)
		successor, cancel := context.WithCancel(t.Context())
		defer cancel()
		heard := make(chan bool, 9)
		is(t, s.store.Open(successor, units(100), func(stopped bool) { heard <- stopped }), nil)
		s.refuse(claim("b", 1), envelope.RefusedStop)
		is(t, s.store.Resume(t.Context()), nil)
		if len(heard) != 2 || !<-heard || <-heard {
			t.Error("the successor did not hear of just the Stop and the resumption")
		}
		s.refuse(claim("a", 1), envelope.ErrAlreadyReleased)
		s.free(40)
	}},
}

func TestContract(t *testing.T) {
	for kind, open := range map[string]func(*testing.T, envelope.Config) checked{"memory": openMemory, "valkey": openValkey} {
		for _, c := range contract {
			t.Run(kind+"/"+c.name, func(t *testing.T) { c.check(t, open(t, c.config)) })
		}
	}
}

func TestStoresAgreeOnRandomHistories(t *testing.T) {
	for seed, window := range []time.Duration{0, long, time.Microsecond} {
		config := limits(envelope.Allocation{Units: new(int64(9000)), Concurrency: new(6), Window: span(window)})
		if window == time.Microsecond {
			*config.Allocation.Units = 200
		}
		stores := []checked{openMemory(t, config), openValkey(t, config)}
		var histories [2][]string
		for i, s := range stores {
			histories[i] = play(s, rand.New(rand.NewPCG(uint64(seed), 1)))
		}
		outcomes := map[string]bool{}
		for step, want := range histories[0] {
			if got := histories[1][step]; got != want {
				t.Fatalf("window %v, step %d: valkey gave %q, memory %q", window, step, got, want)
			}
			outcomes[want] = true
		}
		for _, refusal := range []error{envelope.RefusedAllocation, envelope.ErrSlotsTaken, envelope.RefusedAttempts, envelope.RefusedStop, envelope.ErrAlreadyReleased} {
			if !outcomes[refusal.Error()] {
				t.Errorf("window %v: the history never met %q", window, refusal)
			}
		}
	}
}

// play returns the outcome of each of a run of random steps.
func play(s checked, random *rand.Rand) (history []string) {
	ctx := s.t.Context()
	var awaited, abandoned, answered []envelope.Grant
	take := func(from *[]envelope.Grant) envelope.Grant {
		i := random.IntN(len(*from))
		g := (*from)[i]
		*from = append((*from)[:i], (*from)[i+1:]...)
		return g
	}
	for step := range 2000 {
		var outcome any
		switch n := random.IntN(100); {
		case n < 50:
			for start := time.Now(); time.Since(start) < 2*time.Microsecond; {
				continue // past the shortest window
			}
			c := claim(strconv.Itoa(step/20+random.IntN(5)), random.Int64N(80))
			c.Call = random.IntN(2)
			g, err := s.store.Dispatch(ctx, c)
			if outcome = err; err == nil {
				awaited, outcome = append(awaited, g), []int{g.Attempt, g.Sends}
			}
		case n < 65 && len(awaited) > 0:
			g := take(&awaited)
			s.spend(g, random.Int64N(90))
			answered = append(answered, g)
		case n < 72 && len(awaited) > 0:
			abandoned = append(abandoned, take(&awaited))
			s.abandon(abandoned[len(abandoned)-1])
		case n < 76 && len(abandoned) > 0:
			s.settle(envelope.Settlement{Grant: take(&abandoned), Units: random.Int64N(90), Late: true})
		case n < 82 && len(answered) > 0:
			g := answered[len(answered)-1]
			outcome = s.store.Release(ctx, g, time.Now())
		case n == 82:
			outcome = s.store.Stop(ctx)
		case n > 82:
			outcome = s.store.Resume(ctx)
		}
		history = append(history, fmt.Sprint(outcome))
	}
	return history
}
