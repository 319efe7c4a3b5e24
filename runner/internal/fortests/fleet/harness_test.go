package fleet_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/envelope/valkey"
	"github.com/cutoff/cutoff/envelope/valkey/valkeytest"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema"
)

const charterFile = "../../../../scripts/scenarios/charter.cue"

// The example charter reserves input + 1,000 × 5, and the inert Bedrock's answer has 100 tokens.
const (
	reservation = inputTokens + 5000
	usage       = inputTokens + 5*bedrock.DefaultOutput
)

// endpoint is the inert Bedrock's clock and observer. It holds every reply back
// until the test lets it go.
type endpoint struct {
	mu      sync.Mutex
	flowing bool
	held    []func()
	sends   []wire.Ref
}

func (*endpoint) Now() time.Duration { return 0 }

func (e *endpoint) After(_ time.Duration, reply func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.flowing {
		go reply()
	} else {
		e.held = append(e.held, reply)
	}
}

func (e *endpoint) observe(event *wire.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if event.Kind == wire.Sent {
		e.sends = append(e.sends, wire.Ref{Task: event.Task, Number: event.Number})
	}
}

func (e *endpoint) seen() []wire.Ref {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.sends)
}

func (e *endpoint) holding() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.held)
}

// answer lets the held replies go, and says whether later ones are to flow at once.
func (e *endpoint) answer(flowing bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, reply := range e.held {
		go reply()
	}
	e.held, e.flowing = nil, flowing
}

type worker struct {
	cmd    *exec.Cmd
	tasks  io.WriteCloser
	ended  chan struct{}
	killed bool
}

type fleet struct {
	*endpoint
	t        *testing.T
	server   *valkeytest.Server
	bedrock  *bedrock.Bedrock
	operator *valkey.Store
	setup    setup
	workers  []*worker
	ledgers  []string
	outcomes chan outcome
}

var syncEveryWrite = []string{"--appendonly", "yes", "--appendfsync", "always"}

// newFleet starts workers on the example charter, with room in time and units unless sets take it away.
func newFleet(t *testing.T, server *valkeytest.Server, workers int, sets ...string) *fleet {
	charter, err := schema.Load(charterFile)
	check(t, err)
	charter, err = charter.Set(append([]string{"task.deadline=10m", "allocation.units=1000000000"}, sets...)...)
	check(t, err)
	config := charter.Envelope()

	f := &fleet{endpoint: &endpoint{}, t: t, server: server, outcomes: make(chan outcome, 1<<14)}
	f.bedrock = bedrock.New(bedrock.Config{
		Routes: []bedrock.Route{{Region: config.Route.Region, Model: config.Route.Model, Burndown: config.Route.Burndown, Latency: bedrock.Latency{Base: time.Second}}},
		Pools:  []bedrock.Limits{{}},
		Refill: "sliding", Answer: bedrock.Answer{Text: "A summary."}, Passes: func(string) bool { return true },
		Clock: f.endpoint, Observe: f.observe,
	})
	listener, err := bedrock.Listen("127.0.0.1:0", f.bedrock)
	check(t, err)
	t.Cleanup(listener.Close)
	t.Cleanup(f.bedrock.Close)

	f.operator, err = valkey.Dial(server.URL, allocation, valkey.Options{Timeout: patience})
	check(t, err)
	t.Cleanup(f.operator.Close)
	check(t, f.operator.Create(t.Context(), config))

	f.setup = setup{Config: config, Store: server.URL, Endpoint: listener.URL}
	f.hire(workers)
	return f
}

// hire starts n more workers, and waits until they are ready.
func (f *fleet) hire(n int) {
	ready := make(chan struct{}, n)
	for range n {
		f.setup.Ledger = filepath.Join(f.t.TempDir(), "ledger.jsonl")
		text, err := json.Marshal(f.setup)
		check(f.t, err)
		w := &worker{cmd: exec.Command(os.Args[0]), ended: make(chan struct{})}
		w.cmd.Env = []string{workerEnv + "=" + string(text), "GORACE=halt_on_error=1 atexit_sleep_ms=0", "GOMAXPROCS=1"}
		w.cmd.Stderr = os.Stderr
		w.tasks, err = w.cmd.StdinPipe()
		check(f.t, err)
		output, err := w.cmd.StdoutPipe()
		check(f.t, err)
		check(f.t, w.cmd.Start())
		go func() {
			defer close(w.ended)
			for lines := json.NewDecoder(output); ; {
				var o outcome
				if lines.Decode(&o) != nil {
					_ = w.cmd.Wait()
					return
				}
				if o.Task == "" {
					ready <- struct{}{}
				} else {
					f.outcomes <- o
				}
			}
		}()
		f.t.Cleanup(w.kill)
		f.workers, f.ledgers = append(f.workers, w), append(f.ledgers, f.setup.Ledger)
	}
	f.await("the workers are ready", func() bool { return len(ready) == n })
}

func (w *worker) kill() {
	w.killed = true
	_ = w.cmd.Process.Kill()
	<-w.ended
}

func (f *fleet) submit(worker int, format string, args ...any) {
	_, err := fmt.Fprintf(f.workers[worker].tasks, format+"\n", args...)
	check(f.t, err)
}

func (f *fleet) next() outcome {
	f.t.Helper()
	select {
	case o := <-f.outcomes:
		return o
	case <-time.After(patience):
		f.t.Fatalf("no worker answered; the endpoint holds %d replies", f.holding())
		return outcome{}
	}
}

func (f *fleet) expect(n int, disposition ledger.Disposition, reason ledger.Reason) {
	f.t.Helper()
	for range n {
		if o := f.next(); o.Disposition != disposition || o.Reason != reason {
			f.t.Fatalf("got %+v, want %s (%s)", o, disposition, reason)
		}
	}
}

func (f *fleet) await(what string, holds func() bool) {
	f.t.Helper()
	for giveUp := time.Now().Add(patience); !holds(); time.Sleep(200 * time.Microsecond) {
		if time.Now().After(giveUp) {
			f.t.Fatalf("never saw that %s", what)
		}
	}
}

func (f *fleet) awaitHeld(n int) {
	f.t.Helper()
	f.await(fmt.Sprint("the endpoint holds ", n), func() bool { return f.holding() == n })
}

func (f *fleet) balance() (balance valkey.Balance) {
	f.t.Helper()
	f.await("the store answers", func() bool {
		var err error
		balance, err = f.operator.Balance(f.t.Context())
		return err == nil
	})
	balance.Free = nil
	return balance
}

// record is the workers' ledgers merged.
type record struct {
	*ledger.Totals
	tasks map[string]*ledger.History
}

// finish ends the workers, and checks that each send is in their ledgers.
func (f *fleet) finish() record {
	f.t.Helper()
	for _, w := range f.workers {
		_ = w.tasks.Close()
		if <-w.ended; !w.killed && !w.cmd.ProcessState.Success() {
			f.t.Fatalf("a worker ended with %v", w.cmd.ProcessState)
		}
	}
	tasks := map[string]*ledger.History{}
	totals, err := ledger.Replay{Visit: func(h *ledger.History) error {
		if tasks[h.ID] != nil {
			return fmt.Errorf("task %s is on record twice", h.ID)
		}
		tasks[h.ID] = h
		return nil
	}}.Files(f.ledgers...)
	check(f.t, err)
	for _, send := range f.seen() {
		if task := tasks[send.Task]; task == nil || len(task.Attempts) < send.Number {
			f.t.Fatalf("send %v is in no ledger", send)
		}
	}
	return record{totals, tasks}
}

func (r record) attempts() (n int) {
	for _, task := range r.tasks {
		n += len(task.Attempts)
	}
	return n
}

// count reads the ledgers of running workers.
func (f *fleet) count(kind ledger.Kind) (n int) {
	for _, path := range f.ledgers {
		data, err := os.ReadFile(path)
		check(f.t, err)
		_, err = ledger.Read(path, bytes.NewReader(data), func(e *ledger.Event) error {
			if e.Kind == kind {
				n++
			}
			return nil
		})
		check(f.t, err)
	}
	return n
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
