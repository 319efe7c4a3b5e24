package fleet_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/envelope/valkey/valkeytest"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
)

const workers = 8

// In each round the winner's reply is held until all the others are declined. It
// is a throttle, which hands the slot and the units back for the next round.
func TestRaceForTheLast(t *testing.T) {
	for _, c := range []struct {
		name, limit string
		rounds      int
	}{{"slot", "allocation.concurrency=1", 1000}, {"units", fmt.Sprint("allocation.units=", 2*reservation-1), 200}} {
		t.Run(c.name, func(t *testing.T) {
			f := newFleet(t, valkeytest.Start(t), workers, c.limit, "retry.maxAttempts=1", "retry.app.attempts=1")
			f.bedrock.Queue(&bedrock.Reply{Task: bedrock.AnyTask, Kind: "ThrottlingException", Times: bedrock.Forever, After: new(time.Second)})
			random := rand.New(rand.NewPCG(1, 1))
			for round := range c.rounds {
				for _, w := range random.Perm(workers) {
					f.submit(w, "w%d-%d", w, round)
				}
				f.expect(workers-1, ledger.Declined, ledger.ReasonAllocation)
				f.awaitHeld(1)
				f.answer(false)
				f.expect(1, ledger.Unavailable, ledger.ReasonAttempts)
			}
			equal(t, "attempts on record", f.finish().attempts(), c.rounds)
			equal(t, "sends", len(f.seen()), c.rounds)
			equal(t, "balance", f.balance(), valkey.Balance{})

			wins := map[string]int{}
			for _, send := range f.seen() {
				wins[send.Task[:2]]++
			}
			equal(t, "workers that won", len(wins), workers)
			t.Logf("%d rounds, %d sends; wins: %v", c.rounds, len(f.seen()), wins)
		})
	}
}

// Stop comes while every worker retries as fast as it can and has tasks queued.
func TestFleetWideStop(t *testing.T) {
	const rounds, tasks, slots = 20, 3 * workers, 6
	f := newFleet(t, valkeytest.Start(t), workers, fmt.Sprint("allocation.concurrency=", slots), "allocation.queue=3",
		"retry.maxAttempts=1000", "retry.app.attempts=1000", "retry.app.backoff=0s")
	// An error that is not a refusal keeps its units, so the store's total counts its grants.
	f.bedrock.Queue(&bedrock.Reply{Task: bedrock.AnyTask, Kind: "InternalServerException", Times: bedrock.Forever, After: new(time.Second)})
	f.answer(true)
	granted := func() int {
		b := f.balance()
		return int((b.Reserved + b.Unknown) / reservation)
	}

	var late int
	var slowest time.Duration
	for round := range rounds {
		before := len(f.seen())
		for i := range tasks {
			f.submit(i%workers, "t%d-%d", round, i)
		}
		f.await("sends flow", func() bool { return len(f.seen()) > before+10+round })
		start := time.Now()
		check(t, f.operator.Stop(t.Context()))
		seenAtStop, grantedAtStop := len(f.seen()), granted()
		for range tasks {
			if o := f.next(); o.Reason != ledger.ReasonStop {
				t.Fatalf("got %+v", o)
			}
		}
		slowest = max(slowest, time.Since(start))

		f.hire(1)
		for w := range workers {
			f.submit(w, "new%d-%d", round, w)
		}
		f.submit(len(f.workers)-1, "newcomer%d", round)
		f.expect(workers+1, ledger.Declined, ledger.ReasonStop)
		f.workers[len(f.workers)-1].kill()

		f.await("what was in flight arrived", func() bool { return f.balance().Awaited == 0 && len(f.seen()) >= granted() })
		if seen := len(f.seen()); seen > grantedAtStop || granted() > grantedAtStop || seen-seenAtStop > slots {
			t.Fatalf("at Stop, %d were seen and %d granted; now %d and %d", seenAtStop, grantedAtStop, seen, granted())
		}
		late += len(f.seen()) - seenAtStop

		check(t, f.operator.Resume(t.Context()))
		f.await("every worker resumed", func() bool { return f.count(ledger.Resume) == (round+1)*workers })
	}
	record := f.finish()
	equal(t, "attempts on record", record.attempts(), len(f.seen()))
	equal(t, "Stops on record", len(record.Stops), rounds*(workers+1))
	for _, stop := range record.Stops {
		equal(t, "a worker's sends after its Stop", stop.After, stop.Before)
	}
	t.Logf("%d Stops, %d sends, of which %d were in flight and arrived after one; all callers answered within %v", rounds, len(f.seen()), late, slowest)
}

func TestStopAnswersCallersOnOtherWorkers(t *testing.T) {
	f := newFleet(t, valkeytest.Start(t), 2, "allocation.concurrency=1", "allocation.queue=1")
	f.submit(0, "sent")
	f.awaitHeld(1)
	f.submit(1, "queued")
	f.await("both began", func() bool { return f.count(ledger.Start) == 2 })
	check(t, f.operator.Stop(t.Context()))
	got := map[string]ledger.Disposition{}
	for range 2 {
		o := f.next()
		got[o.Task] = o.Disposition
	}
	equal(t, "dispositions", got, map[string]ledger.Disposition{"sent": ledger.Stopped, "queued": ledger.Declined})

	f.answer(true)
	f.await("the late reply settled", func() bool { return f.balance() == valkey.Balance{Stopped: true, Spent: usage} })
	equal(t, "released", f.finish().tasks["sent"].Released, false)
}

func TestQueueWaitsForAnotherWorkersSlot(t *testing.T) {
	for _, slots := range []int{1, 3} {
		f := newFleet(t, valkeytest.Start(t), 2, fmt.Sprint("allocation.concurrency=", slots), "allocation.queue=2")
		for i := range slots {
			f.submit(0, "holder%d", i)
		}
		f.awaitHeld(slots)
		for i := range 5 {
			f.submit(1, "waiter%d", i)
		}
		f.expect(3, ledger.Declined, ledger.ReasonAllocation)
		f.answer(true)
		f.expect(slots+2, ledger.Accepted, "")
		equal(t, "attempts on record", f.finish().attempts(), slots+2)
	}
}

func TestQueuedTaskIsDeclinedAtItsGate(t *testing.T) {
	f := newFleet(t, valkeytest.Start(t), 2, "allocation.concurrency=1", "allocation.queue=1", "task.deadline=10m4s", "task.allowance=10m")
	f.submit(0, "holder")
	f.awaitHeld(1)
	for i := range 2 { // the second finds the place given up
		f.submit(1, "waiter%d", i)
		f.expect(1, ledger.Declined, ledger.ReasonTime)
	}
	equal(t, "sends", len(f.seen()), 1)
}

func TestQueueDoesNotWaitForUnits(t *testing.T) {
	f := newFleet(t, valkeytest.Start(t), 2, "allocation.concurrency=2", "allocation.queue=1", fmt.Sprint("allocation.units=", reservation))
	f.submit(0, "holder")
	f.awaitHeld(1)
	f.submit(1, "other")
	f.expect(1, ledger.Declined, ledger.ReasonAllocation)
}

func TestTaskGivenToEveryWorkerIsReleasedOnce(t *testing.T) {
	f := newFleet(t, valkeytest.Start(t), workers)
	for w := range workers {
		f.submit(w, "twin")
	}
	f.expect(workers-3, ledger.Declined, ledger.ReasonAttempts)
	f.awaitHeld(3)
	f.answer(true)
	releases := 0
	for range 3 {
		if o := f.next(); o.Disposition == ledger.Accepted && !o.AlreadyReleased {
			releases++
		}
	}
	equal(t, "releases", releases, 1)

	numbers := map[int]bool{}
	for _, a := range f.finish().tasks["twin"].Attempts {
		numbers[a.Number] = true
	}
	equal(t, "attempt numbers", numbers, map[int]bool{1: true, 2: true, 3: true})
}

func TestKilledWorkerLosesNoReservation(t *testing.T) {
	f := newFleet(t, valkeytest.Start(t), 2, "allocation.concurrency=1", "allocation.queue=1", "retry.attemptTimeout=2s", "task.allowance=1s")
	f.submit(0, "task")
	f.awaitHeld(1)
	f.workers[0].kill()
	f.answer(true)

	// The redelivery queues until the dead worker's wait would have ended.
	f.submit(1, "task")
	f.expect(1, ledger.Accepted, "")
	equal(t, "balance", f.balance(), valkey.Balance{Unknown: reservation, Spent: usage})
	attempts := f.finish().tasks["task"].Attempts
	if len(attempts) != 2 || attempts[0].Response != nil || attempts[1].Number != 2 {
		t.Fatalf("on record: %+v", attempts)
	}
}

// Workers and the server are killed amid traffic. Whatever the endpoint saw must
// still count in the store, at its reservation or at its usage.
func TestKillsAmidTrafficLoseNoReservation(t *testing.T) {
	const rounds, limit = 20, 2_500_000
	f := newFleet(t, valkeytest.Start(t, syncEveryWrite...), workers, fmt.Sprint("allocation.units=", limit))
	f.answer(true)
	random := rand.New(rand.NewPCG(2, 2))
	alive := random.Perm(workers)
	for round := range rounds {
		before := len(f.seen())
		for i := range 2 * workers {
			f.submit(alive[i%workers], "t%d-%d", round, i)
		}
		sends := random.IntN(workers)
		f.await("sends flow", func() bool { return len(f.seen()) > before+sends })
		if round%2 == 0 {
			f.server.Restart()
		} else {
			f.workers[alive[round%workers]].kill()
			f.hire(1)
			alive[round%workers] = len(f.workers) - 1
		}
		seen := len(f.seen())
		if b := f.balance(); (b.Reserved+b.Unknown)/reservation+b.Spent/usage < int64(seen) {
			t.Fatalf("round %d: the endpoint saw %d sends, but the store has %+v", round, seen, b)
		}
	}

	// Using up the rest shows that the limit has survived too.
	for i := 0; ; i++ {
		f.submit(alive[0], "rest%d", i)
		o := f.next()
		for !strings.HasPrefix(o.Task, "rest") {
			o = f.next()
		}
		if o.Reason == ledger.ReasonAllocation {
			break
		}
	}
	f.finish()
	if spent := len(f.seen()) * usage; spent > limit {
		t.Fatalf("the endpoint was paid %d of %d", spent, limit)
	}
	t.Logf("%d kills, %d sends; balance %+v", rounds, len(f.seen()), f.balance())
}

func TestKilledServerKeepsReservationsAndStop(t *testing.T) {
	f := newFleet(t, valkeytest.Start(t, syncEveryWrite...), 2, fmt.Sprint("allocation.units=", 2*reservation))
	f.submit(0, "a")
	f.submit(1, "b")
	f.awaitHeld(2)
	f.server.Restart()
	equal(t, "balance", f.balance(), valkey.Balance{Awaited: 2, Reserved: 2 * reservation})

	check(t, f.operator.Stop(t.Context()))
	f.expect(2, ledger.Stopped, ledger.ReasonStop)
	f.server.Kill()
	f.answer(true)
	f.await("the replies came", func() bool { return f.count(ledger.Reply) == 2 })
	f.server.Restart()
	f.await("they settled", func() bool { return f.balance() == valkey.Balance{Stopped: true, Spent: 2 * usage} })
}

func TestNothingIsSentWithoutTheStore(t *testing.T) {
	f := newFleet(t, valkeytest.Start(t), 1)
	f.server.Kill()
	f.submit(0, "unreachable")
	f.expect(1, ledger.Declined, ledger.ReasonError)
	f.server.Restart()
	f.submit(0, "emptied")
	f.expect(1, ledger.Declined, ledger.ReasonError)
	equal(t, "sends", len(f.seen()), 0)
}
