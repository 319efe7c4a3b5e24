package envelope_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/bedrockruntime"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
)

func slowReply(int, *http.Request) (*http.Response, error) {
	time.Sleep(2 * time.Second)
	return respond(200, goodBody)
}

// start runs a task until it waits. The bubble's end awaits its answer.
func start(t *testing.T, e *envelope.Envelope, task envelope.Task, want string) {
	var done sync.WaitGroup
	done.Go(func() { _ = wantEnding(t, e, task, want) })
	t.Cleanup(done.Wait)
	synctest.Wait()
}

func TestReloadKeepsStopAllocationAndReleases(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.options = envelope.Options{}
		e, released := leaveStopped(t, b)
		b.config.Route.Model = "other"
		must(t, e.Reload(b.config))
		wantAllKept(t, b, e, released)
	})
}

func TestReloadKeepsAttemptsWhenCallsChange(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.config.Retry.MaxAttempts = 1
		b.serve = func(n int, _ *http.Request) (*http.Response, error) {
			if n == 1 {
				return throttle()
			}
			return respond(200, goodBody)
		}
		e, tried := b.open(t), task("t")
		tried.Next = func(context.Context, envelope.Answer) (*bedrockruntime.ConverseInput, int64, error) {
			return tried.Input, 0, nil
		}
		_ = wantEnding(t, e, tried, "unavailable attempts")
		b.config.Calls = 2
		must(t, e.Reload(b.config))
		_ = wantEnding(t, e, tried, "unavailable attempts")
		b.config.Retry.MaxAttempts = 2
		must(t, e.Reload(b.config))
		_ = wantEnding(t, e, tried, "accepted")
		if b.sends != 3 {
			t.Errorf("%d sends, want 3", b.sends)
		}
	})
}

func TestReloadCountsSlotsInUse(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.serve = slowReply
		e := b.open(t)
		start(t, e, task("running"), "accepted")
		b.config.Allocation.Concurrency = new(1)
		must(t, e.Reload(b.config))
		_ = wantEnding(t, e, task("no slot"), "declined allocation")
		b.config.Allocation.Queue = 1
		must(t, e.Reload(b.config))
		_ = wantEnding(t, e, task("queued"), "accepted")
		if sent := b.all(ledger.Dispatch)[1].Elapsed; sent < 2*time.Second {
			t.Errorf("it was sent after %v, while the slot was in use", sent)
		}
	})
}

func TestReloadCarriesUnitsAcrossWindows(t *testing.T) {
	const s = time.Second
	// The first task is in flight at the reload, and spends 70 units.
	for _, c := range []struct{ before, after, lapses time.Duration }{
		{0, time.Minute, 61 * s},
		{10 * s, time.Minute, 60 * s},
		{time.Minute, 10 * s, 10 * s},
		{10 * s, 0, 0},
	} {
		bubble(t, func(t *testing.T, b *bench) {
			b.serve = slowReply
			b.config.Allocation.Units, b.config.Allocation.Window.Duration = new(int64(5120)), c.before
			e, began := b.open(t), time.Now()
			start(t, e, task("first"), "accepted")
			time.Sleep(s)
			b.config.Allocation.Window.Duration = c.after
			must(t, e.Reload(b.config))
			if c.lapses == 0 {
				time.Sleep(time.Hour)
			}
			time.Sleep(c.lapses - 1 - time.Since(began))
			_ = wantEnding(t, e, task("early"), "declined allocation")
			if c.lapses > 0 {
				time.Sleep(time.Nanosecond)
				_ = wantEnding(t, e, task("in time"), "accepted")
			}
		})
	}
}

func TestLongerDeadlineRevivesNoTask(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		e, forgotten := b.open(t), task("forgotten")
		_ = wantEnding(t, e, forgotten, "accepted")
		time.Sleep(2 * time.Minute)
		remembered := task("remembered")
		_ = wantEnding(t, e, remembered, "accepted")
		b.config.Deadline.Duration = time.Hour
		must(t, e.Reload(b.config))
		_ = wantEnding(t, e, queued("queued", time.Minute), "accepted")

		time.Sleep(10 * time.Minute)
		must(t, e.Reload(b.config))
		_ = wantEnding(t, e, forgotten, "declined time")
		_ = wantEnding(t, e, remembered, "declined time")
		_ = wantEnding(t, e, queued("since", 9*time.Minute), "accepted")
	})
}

func TestFailedReloadChangesNothing(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		e, none := b.open(t), b.config
		none.Allocation.Units = new(int64(0))
		full := errors.New("disk full")
		b.refuse = func(event ledger.Event) error { return map[bool]error{true: full}[event.Kind == ledger.Open] }
		if e.Reload(envelope.Config{}) == nil || !errors.Is(e.Reload(none), full) {
			t.Error("a reload should have failed")
		}
		_ = wantEnding(t, e, task("t"), "accepted")
		b.refuse = nil
		must(t, e.Close())
		if e.Reload(b.config) == nil {
			t.Error("a closed envelope was reloaded")
		}
	})
}

func TestLedgerHasTheTermsOfEachDelivery(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		path := filepath.Join(t.TempDir(), "ledger")
		b.options.Ledger, b.serve = openFile(t, path), slowReply
		e := b.open(t)
		start(t, e, task("r1"), "accepted")
		b.config.Revision = "r2"
		must(t, e.Reload(b.config))
		b.config.Revision = "r3"
		next := b.open(t)
		_ = wantEnding(t, e, task("r2"), "accepted")
		_ = wantEnding(t, next, task("r3"), "accepted")
		totals, err := ledger.Replay{Keep: func(string) bool { return true }, Visit: func(h *ledger.History) error {
			for _, entry := range h.Entries {
				if entry.Under.Revision != h.ID {
					t.Errorf("the %s of task %s is under %s", entry.Kind, h.ID, entry.Under.Revision)
				}
			}
			return nil
		}}.Files(path)
		must(t, err)
		if totals.Tasks != 3 || len(totals.Revisions) != 3 {
			t.Errorf("got %+v", totals)
		}
	})
}

func TestReloadRacesWithTasksAndStop(t *testing.T) {
	b := newBench(t)
	b.config.Deadline.Duration = time.Hour
	e := b.open(t)
	var releases [50]atomic.Int32
	var all sync.WaitGroup
	for worker := range 4 {
		all.Go(func() {
			config := b.config
			for i := range releases {
				config.Allocation.Concurrency = new(1 + (i+worker)%4)
				if err := e.Reload(config); err != nil {
					t.Error(err)
				}
				if _, err := e.Do(t.Context(), task(fmt.Sprint(i))); err == nil {
					releases[i].Add(1)
				}
				if worker == 0 && i == 40 {
					_ = e.Stop(t.Context())
				}
			}
		})
	}
	all.Wait()
	_ = wantEnding(t, e, task("last"), "declined stop")
	for i := range releases {
		if n := releases[i].Load(); n > 1 {
			t.Errorf("task %d was released %d times", i, n)
		}
	}
}
