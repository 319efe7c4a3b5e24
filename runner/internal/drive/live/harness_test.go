package live_test

import (
	"bytes"
	"context"
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/command/serve"
	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/fortests/livetest"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/judge/tally"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/schema"
)

// asChild, if a test file sets it, may take the process over as an exercise of its own.
var asChild = func() {}

func TestMain(m *testing.M) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			_ = os.Unsetenv(name)
		}
	}
	for name, value := range livetest.Environment {
		_ = os.Setenv(name, value)
	}
	asChild()
	// These tests mostly wait on the real clock.
	_ = flag.Set("test.parallel", "6")
	m.Run()
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if !cmp.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, got any, want string) {
	t.Helper()
	text, _ := got.(string)
	if err, ok := got.(error); ok {
		text = err.Error()
	}
	if !strings.Contains(text, want) {
		t.Errorf("got %v, want text with %q", got, want)
	}
}

// world is a charter in a folder of its own, the mocks that it names, and cutoff serve behind them.
type world struct {
	t       *testing.T
	aws     *livetest.AWS
	options live.Options
	// bedrock is the server's own URL. seen shuts it down, and gives the tasks of its sends.
	bedrock string
	seen    func() []string
}

// stock is loaded once, since CUE is slow under the race detector.
var stock = sync.OnceValue(func() *schema.Charter {
	folder, _ := os.MkdirTemp("", "live")
	defer func() { _ = os.RemoveAll(folder) }()
	path := filepath.Join(folder, "charter.cue")
	_ = os.WriteFile(path, []byte(livetest.Charter("http://127.0.0.1:1")), 0o600)
	c, err := schema.Load(path)
	if err != nil {
		panic(err)
	}
	return c
})

func unsimulated(*schema.Charter, uint64) (*tally.Result, error) { return &tally.Result{}, nil }

func newWorld(t *testing.T, set ...string) *world {
	t.Helper()
	c := new(*stock())
	c.File, c.Exercise = filepath.Join(t.TempDir(), "charter.cue"), new(*c.Exercise)
	w := &world{t: t, aws: livetest.Start(), options: live.Options{Charter: c, Folder: live.DefaultFolder(c.File), Simulate: unsimulated, Progress: t.Logf}}
	t.Cleanup(w.aws.Close)
	x := c.Exercise
	x.Endpoint, x.STSEndpoint, x.QuotasEndpoint, x.MetricsEndpoint = w.aws.URL, w.aws.URL, w.aws.URL, w.aws.URL
	w.set(set...)
	w.serve()
	return w
}

func (w *world) set(assignments ...string) {
	w.t.Helper()
	if len(assignments) > 0 {
		c, err := w.options.Charter.Set(assignments...)
		check(w.t, err)
		w.options.Charter = c
	}
}

// serve puts a new server behind the mocks, which plays the replies first.
func (w *world) serve(replies ...*bedrock.Reply) {
	ctx, cancel := context.WithCancel(context.Background())
	var log bytes.Buffer
	ready, done := make(chan string), make(chan error, 1)
	options := serve.Options{Charter: w.options.Charter, Address: "127.0.0.1:0", Log: &log, Replies: replies}
	go func() {
		done <- serve.Run(ctx, options, func(url string) error { ready <- url; return nil })
		close(ready)
	}()
	w.bedrock = <-ready
	w.aws.Behave(func(b *livetest.Behaviour) { b.Bedrock = w.bedrock })
	w.seen = sync.OnceValue(func() (tasks []string) {
		cancel()
		check(w.t, <-done)
		for decoder := json.NewDecoder(&log); decoder.More(); {
			var e wire.Event
			if check(w.t, decoder.Decode(&e)); e.Kind == wire.Sent {
				tasks = append(tasks, e.Task)
			}
		}
		return tasks
	})
	seen := w.seen
	w.t.Cleanup(func() { seen() })
}

func reply(kind string, times int) *bedrock.Reply {
	return &bedrock.Reply{Task: bedrock.AnyTask, Kind: kind, Times: times}
}

func (w *world) try(ctx context.Context) (*live.Result, error) {
	plan, err := live.Prepare(w.options)
	if err != nil {
		return nil, err
	}
	return plan.Run(ctx)
}

func (w *world) run() *live.Result {
	w.t.Helper()
	result, err := w.try(w.t.Context())
	check(w.t, err)
	return result
}

// start runs the exercise aside, and returns once the endpoint has had a few more sends.
func (w *world) start(ctx context.Context) (wait func() *live.Result) {
	w.t.Helper()
	var result *live.Result
	before, done := w.sends(), make(chan error, 1)
	go func() {
		var err error
		result, err = w.try(ctx)
		done <- err
	}()
	for w.sends() < before+3 && len(done) == 0 {
		time.Sleep(time.Millisecond)
	}
	return func() *live.Result {
		w.t.Helper()
		check(w.t, <-done)
		return result
	}
}

// refused checks that the exercise is refused with no more inference than there was.
func (w *world) refused(want string) {
	w.t.Helper()
	before := w.sends()
	_, err := w.try(w.t.Context())
	contains(w.t, err, want)
	equal(w.t, "inference requests", w.sends(), before)
}

func (w *world) sends() int { return len(w.aws.Requests("converse")) }

func (w *world) path(name string) string { return filepath.Join(w.options.Folder, name) }

func (w *world) replay(visit func(*ledger.History)) *ledger.Totals {
	w.t.Helper()
	totals, err := ledger.Replay{Visit: func(h *ledger.History) error { visit(h); return nil }}.Files(w.path(exercise.LedgerFile))
	check(w.t, err)
	return totals
}

func (w *world) write(name, text string) string {
	w.t.Helper()
	path := filepath.Join(filepath.Dir(w.options.Charter.File), name)
	check(w.t, os.MkdirAll(filepath.Dir(path), 0o700))
	check(w.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func text(t *testing.T, r *live.Result) string {
	var page strings.Builder
	check(t, r.Write(&page))
	return page.String()
}
