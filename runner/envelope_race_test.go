package runner_test

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/fortests/baseline"
	"github.com/cutoff/cutoff/schema"
)

// These tests run the guard and the allocation on real threads and the real clock,
// where the race detector sees interleavings that a virtual clock puts in order.

const (
	racers = 32
	// raceReservation is 1,000 tokens in, and a ceiling of 1,000 at a burndown of 5.
	raceReservation = 6000
)

// track is an envelope's transport and ledger.
type track struct {
	*envelope.Envelope
	// serve gives the status of the nth send, or 0 to reset it.
	serve func(n int64) int

	sends  atomic.Int64
	mu     sync.Mutex
	events []ledger.Event
}

func newTrack(t *testing.T, serve func(int64) int, set ...string) *track {
	t.Helper()
	charter, err := schema.Load("../scripts/scenarios/charter.cue")
	if err == nil {
		// No outcome may depend on how fast the machine is.
		charter, err = charter.Set(append([]string{"task.deadline=10m", "retry.app.backoff=0s", "allocation.units=null"}, set...)...)
	}
	if err != nil {
		t.Fatal(err)
	}
	k := &track{serve: serve}
	cfg := baseline.Config()
	cfg.HTTPClient = k
	if k.Envelope, err = envelope.New(cfg, charter.Envelope(), envelope.Options{Ledger: k}); err != nil {
		t.Fatal(err)
	}
	return k
}

func (k *track) Do(request *http.Request) (*http.Response, error) {
	switch status := k.serve(k.sends.Add(1)); status {
	case 0:
		return nil, errors.New("connection reset")
	case http.StatusOK:
		return baseline.Config().HTTPClient.Do(request)
	default:
		header := http.Header{}
		if status == http.StatusTooManyRequests {
			header.Set("X-Amzn-Errortype", "ThrottlingException")
		}
		return &http.Response{StatusCode: status, Header: header, Body: io.NopCloser(strings.NewReader("{}"))}, nil
	}
}

func (k *track) Append(e ledger.Event) error {
	// This widens the gap between a decision and its record.
	runtime.Gosched()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.events = append(k.events, e)
	return nil
}

func (k *track) run(id string) error {
	_, err := k.Envelope.Do(context.Background(), envelope.Task{ID: id, Intake: time.Now(), Input: baseline.Input("hello"), InputTokens: 1000})
	return err
}

// finish closes the envelope, and checks that its ledger has every send.
func (k *track) finish(t *testing.T) {
	t.Helper()
	if err := k.Close(); err != nil {
		t.Fatal(err)
	}
	if dispatched := k.count(ledger.Dispatch) - k.count(ledger.Unsent); int64(dispatched) != k.sends.Load() {
		t.Errorf("the ledger has %d attempts, and the transport saw %d", dispatched, k.sends.Load())
	}
}

func (k *track) count(kind ledger.Kind) (n int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, e := range k.events {
		if e.Kind == kind {
			n++
		}
	}
	return n
}

func together(work func(worker int)) {
	var workers sync.WaitGroup
	start := make(chan struct{})
	for worker := range racers {
		workers.Go(func() {
			<-start
			work(worker)
		})
	}
	close(start)
	workers.Wait()
}

// anyOutcome gives a seeded mix of replies, and lets other goroutines in first.
func anyOutcome(n int64) int {
	runtime.Gosched()
	return []int{200, 200, 429, 429, 503, 0}[rand.NewPCG(uint64(n), 1).Uint64()%6]
}

func TestRaceForTheLastUnits(t *testing.T) {
	for fit := int64(1); fit <= 8; fit++ {
		var decided sync.WaitGroup
		decided.Add(racers)
		// No reply comes until every worker has been sent or declined.
		k := newTrack(t, func(int64) int { decided.Done(); decided.Wait(); return 200 }, "allocation.units="+strconv.FormatInt((fit+1)*raceReservation-1, 10))
		together(func(worker int) {
			if k.run(strconv.Itoa(worker)) != nil {
				decided.Done()
			}
		})
		if k.finish(t); k.sends.Load() != fit {
			t.Errorf("%d sends, with room for %d", k.sends.Load(), fit)
		}
	}
}

func TestRaceNeverOverdrawsTheUnits(t *testing.T) {
	const units = 100 * raceReservation
	k := newTrack(t, anyOutcome, "allocation.units="+strconv.Itoa(units), "retry.sdk.attempts=1")
	together(func(worker int) {
		for i := range 10 {
			_ = k.run(strconv.Itoa(worker*100 + i))
		}
	})
	// What was held for a moment must be free again, so one worker alone can use up the rest.
	for i := range 500 {
		_ = k.run("alone" + strconv.Itoa(i))
	}
	k.finish(t)

	var used int64
	for _, e := range k.events {
		switch {
		case e.Kind == ledger.Dispatch:
			if used += raceReservation; used > units {
				t.Fatalf("attempt %s.%d takes the allocation to %d of %d units", e.Task, e.Attempt, used, units)
			}
		case e.Kind == ledger.Reply && e.Response.Usage != nil:
			used += e.Response.Usage.Units - raceReservation
		}
	}
	if units-used >= raceReservation {
		t.Errorf("tasks are declined with %d units free", units-used)
	}
}

func TestRaceKeepsToTheSlots(t *testing.T) {
	var inside, most atomic.Int64
	k := newTrack(t, func(n int64) int {
		defer inside.Add(-1)
		if now := inside.Add(1); now > 3 {
			most.Store(now)
		}
		return anyOutcome(n)
	}, "allocation.concurrency=3", "allocation.queue="+strconv.Itoa(racers))
	together(func(worker int) {
		for i := range 8 {
			if e, ok := errors.AsType[*envelope.Error](k.run(strconv.Itoa(worker*100 + i))); ok && e.Reason != ledger.ReasonAttempts {
				t.Errorf("with a place in the queue for every worker: %v", e)
			}
		}
	})
	if k.finish(t); most.Load() > 0 || k.count(ledger.Release) == 0 {
		t.Errorf("%d sends at once in 3 slots, and %d releases", most.Load(), k.count(ledger.Release))
	}
}

func TestRaceWithStop(t *testing.T) {
	k := newTrack(t, anyOutcome, "allocation.concurrency=8", "allocation.queue=8", "retry.gateway={attempts:2,guarded:true,backoff:\"0s\"}")
	var over atomic.Bool
	together(func(worker int) {
		if worker > 0 {
			for i := 0; !over.Load(); i++ {
				_ = k.run(strconv.Itoa(i*racers + worker))
				time.Sleep(time.Millisecond)
			}
			return
		}
		defer over.Store(true)
		for range 30 {
			for sent := k.sends.Load(); k.sends.Load() < sent+10; {
				runtime.Gosched()
			}
			err := k.Stop(t.Context())
			before := k.count(ledger.Dispatch) + k.count(ledger.Release)
			if k.run("stopped") == nil || k.count(ledger.Dispatch)+k.count(ledger.Release) != before {
				t.Error("work went on after Stop had returned")
			}
			if err = errors.Join(err, k.Resume(t.Context())); err != nil {
				t.Error(err)
			}
		}
	})
	k.finish(t)

	stopped, stops, sentAfter := false, 0, map[string]int{}
	for _, e := range k.events {
		switch e.Kind {
		case ledger.Stop:
			stopped, stops = true, stops+1
		case ledger.Resume:
			stopped = false
		case ledger.Dispatch:
			sentAfter[e.Task] = stops
		}
		if e.Kind == ledger.Dispatch && stopped || e.Kind == ledger.Release && sentAfter[e.Task] != stops {
			t.Fatalf("task %s has a %s across Stop %d", e.Task, e.Kind, stops)
		}
	}
	if k.count(ledger.Abandon) == 0 {
		t.Error("no Stop met an attempt in flight")
	}
}

func TestRaceOfRedeliveries(t *testing.T) {
	const tasks = 40
	k := newTrack(t, anyOutcome)
	var released [tasks]atomic.Int64
	together(func(int) {
		for task := range tasks {
			if k.run(strconv.Itoa(task)) == nil {
				released[task].Add(1)
			}
		}
	})
	k.finish(t)

	sends := map[string]int{}
	for _, e := range k.events {
		if e.Kind == ledger.Dispatch {
			sends[e.Task]++
		}
	}
	for task := range tasks {
		// A task is either released once, or has used up its attempts.
		if n, sent := released[task].Load(), sends[strconv.Itoa(task)]; n > 1 || sent > 3 || n == 0 && sent != 3 {
			t.Errorf("task %d was released %d times, after %d sends", task, n, sent)
		}
	}
}
