package ledger_test

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
)

var epoch = time.Date(2026, 11, 30, 12, 0, 0, 0, time.UTC)

func at(seconds float64) time.Time { return epoch.Add(time.Duration(seconds * float64(time.Second))) }

// worker writes events as an envelope would, with a 15 s deadline and a 60 s linger.
type worker struct {
	events  []ledger.Event
	intakes map[string]time.Time
}

func newWorker() *worker {
	terms := &ledger.Terms{Revision: "r1", Deadline: 15 * time.Second, Allowance: 6 * time.Second, Linger: time.Minute, MaxAttempts: 3, Calls: 1}
	return &worker{[]ledger.Event{{Kind: ledger.Open, Time: epoch, Terms: terms}}, map[string]time.Time{}}
}

func (w *worker) add(id string, second float64, e ledger.Event) {
	if e.Task, e.Time = id, at(second); id != "" {
		e.Elapsed = e.Time.Sub(w.intakes[id])
	}
	w.events = append(w.events, e)
}

func (w *worker) take(id string, intake, second float64) {
	w.intakes[id] = at(intake)
	w.add(id, intake, ledger.Event{Kind: ledger.Intake})
	w.add(id, second, ledger.Event{Kind: ledger.Start})
}

func (w *worker) send(id string, attempt int, second float64) {
	w.add(id, second, ledger.Event{Kind: ledger.Dispatch, Attempt: attempt, Layer: ledger.LayerFirst, Request: &ledger.Request{
		Revision: "r1", Route: ledger.MainRoute, MaxTokens: 1000, InputTokens: 2000, InputSource: ledger.InputDeclared, Reserved: 7000,
	}})
}

func (w *worker) reply(id string, attempt int, second float64) {
	w.add(id, second, ledger.Event{Kind: ledger.Reply, Attempt: attempt, Response: &ledger.Response{
		Status: 200, RequestID: fmt.Sprintf("%036x", int64(second*1e6)), StopReason: "end_turn", Final: true, Usage: &ledger.Usage{Input: 2000, Output: 600, Units: 5000},
	}})
}

func (w *worker) release(id string, attempt int, second float64) {
	w.reply(id, attempt, second)
	w.add(id, second, ledger.Event{Kind: ledger.Validate, Attempt: attempt})
	w.add(id, second, ledger.Event{Kind: ledger.Release, Attempt: attempt})
	w.add(id, second, ledger.Event{Kind: ledger.Answer, Disposition: ledger.Accepted})
}

func (w *worker) accept(id string, second float64) {
	w.take(id, second, second)
	w.send(id, 1, second)
	w.release(id, 1, second+2)
}

func (w *worker) decline(id string, intake, second float64) {
	w.take(id, intake, second)
	w.add(id, second, ledger.Event{Kind: ledger.Answer, Reason: ledger.ReasonTime})
}

func (w *worker) close(second float64) []ledger.Event {
	w.add("", second, ledger.Event{Kind: ledger.Close})
	return w.events
}

func sources(files ...[]byte) (all []ledger.Source) {
	for i, data := range files {
		all = append(all, ledger.Source{Name: fmt.Sprint("w", i), Data: bytes.NewReader(data), Size: int64(len(data))})
	}
	return all
}

func summary(t *ledger.Totals) string {
	return fmt.Sprintf("%d tasks, %d attempted, %d attempts, %v, %d spent, %d unknown", t.Tasks, t.Attempted, t.Attempts, t.Dispositions, t.Spent, t.Unknown)
}

// The file was written by the first release, and is never regenerated.
func TestVersion1StillOpens(t *testing.T) {
	totals, err := ledger.Replay{}.Files("testdata/version1.ledger.jsonl")
	must(t, err)
	want := "12 tasks, 10 attempted, 15 attempts, map[accepted:7 declined:2 late:1 rejected:1 unresolved:1], 47000 spent, 7000 unknown"
	if got := summary(totals); got != want || totals.Errors["ThrottlingException"] != 5 {
		t.Errorf("got  %s, errors %v\nwant %s", got, totals.Errors, want)
	}
}

func TestMerging(t *testing.T) {
	for name, c := range map[string]struct {
		act  func(a, b *worker)
		want string
	}{
		"a dead worker's attempt stays held": {func(a, b *worker) {
			a.take("t", 0, 0)
			a.send("t", 1, 0)
			b.accept("u", 500)
		}, "2 tasks, 2 attempted, 2 attempts, map[accepted:1 unresolved:1], 5000 spent, 7000 unknown"},
		"another worker finishes it, with its own idea of the intake": {func(a, b *worker) {
			a.take("t", 0, 0)
			a.send("t", 1, 0)
			a.accept("u", 900)
			b.take("t", 3, 3)
			b.send("t", 2, 3)
			b.release("t", 2, 5)
		}, "2 tasks, 2 attempted, 3 attempts, map[accepted:2], 10000 spent, 7000 unknown"},
		"workers with no shared store both number from 1": {func(a, b *worker) {
			a.accept("t", 0)
			b.take("t", 0, 1)
			b.send("t", 1, 1)
			b.release("t", 1, 4)
		}, "1 tasks, 1 attempted, 2 attempts, map[accepted:1], 10000 spent, 0 unknown"},
		"a stale delivery counts once": {func(a, b *worker) {
			a.accept("t", 0)
			a.decline("t", 0, 80)
			a.decline("t", 0.0000002, 4000)
			b.decline("t", 0, 9000)
			b.decline("u", 0, 9000)
		}, "2 tasks, 1 attempted, 1 attempts, map[accepted:1 declined:1], 5000 spent, 0 unknown"},
		"a reused ID is a new task": {func(a, b *worker) {
			a.accept("t", 0)
			a.decline("t", 5, 76)
			b.accept("t", 9000)
		}, "3 tasks, 2 attempted, 2 attempts, map[accepted:2 declined:1], 10000 spent, 0 unknown"},
		"a late reply finds the earlier task of its ID": {func(a, _ *worker) {
			a.take("t", 0, 0)
			a.send("t", 1, 0)
			a.add("t", 15, ledger.Event{Kind: ledger.Answer, Reason: ledger.ReasonTime})
			a.decline("t", 60, 75)
			a.intakes["t"] = at(0)
			a.reply("t", 1, 75)
		}, "2 tasks, 1 attempted, 1 attempts, map[declined:1 late:1], 5000 spent, 0 unknown"},
		"a paused worker is waited for": {func(a, b *worker) {
			a.take("t", 0, 0)
			a.send("t", 1, 0)
			b.accept("u", 500)
			a.reply("t", 1, 900)
			a.add("t", 900, ledger.Event{Kind: ledger.Answer, Reason: ledger.ReasonTime})
		}, "2 tasks, 2 attempted, 2 attempts, map[accepted:1 late:1], 10000 spent, 0 unknown"},
	} {
		a, b := newWorker(), newWorker()
		c.act(a, b)
		one, two := encode(t, a.events...), encode(t, b.events...)
		for form, files := range map[string][][]byte{"apart": {one, two}, "swapped": {two, one}, "joined": {slices.Concat(one, two)}} {
			totals, err := ledger.Replay{}.Sources(sources(files...)...)
			must(t, err)
			if got := summary(totals); got != c.want {
				t.Errorf("%s, %s:\ngot  %s\nwant %s", name, form, got, c.want)
			}
		}
	}
}

func TestStopBoundary(t *testing.T) {
	w := newWorker()
	w.accept("done", 0)
	w.take("flying", 3, 3)
	w.send("flying", 1, 3)
	w.add("flying", 4, ledger.Event{Kind: ledger.Abandon, Attempt: 1, Reason: ledger.ReasonStop})
	w.add("", 4, ledger.Event{Kind: ledger.Stop})
	w.accept("crossed", 5)
	w.add("", 8, ledger.Event{Kind: ledger.Resume})
	w.accept("resumed", 9)
	data := encode(t, w.close(20)...)
	totals, err := ledger.Replay{}.Sources(sources(data[:len(data)-5])...)
	must(t, err)
	want := []*ledger.Boundary{{Ledger: "w0", Time: at(4), Resumed: at(8), Before: 2, After: 3, InFlight: []ledger.AttemptID{{Task: "flying", Attempt: 1}}}}
	if !reflect.DeepEqual(totals.Stops, want) || len(totals.Torn) != 1 || len(totals.Unclosed) != 1 {
		t.Errorf("got %+v in %+v", totals.Stops[0], totals)
	}
}

func TestReplayRefusals(t *testing.T) {
	good, orphan := encode(t, sample()...), newWorker()
	orphan.take("t", 0, 0)
	orphan.reply("t", 1, 1)
	for want, files := range map[string][][]byte{
		"w1:5: attempt 1 of task":     {good, good},
		"w0:5: a reply event":         {encode(t, orphan.events...)},
		"w0:2: an event comes before": {encode(t, sample()[1:]...)},
		"w0:12: damaged":              {slices.Concat(good, bytes.Replace(good, []byte("r1"), []byte("r2"), 1))},
	} {
		if _, err := (ledger.Replay{}).Sources(sources(files...)...); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
