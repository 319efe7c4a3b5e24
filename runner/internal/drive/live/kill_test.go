//go:build unix

package live_test

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/drive/live"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/schema"
)

const childVariable = "CUTOFF_TEST_EXERCISE"

// job is what a child process is to run. It says "ready" as it begins.
type job struct {
	Charter      *schema.Charter
	File, Folder string
	Resume       bool
	// FullAt is the size beyond which no file can grow, if it is set.
	FullAt uint64
}

func init() {
	asChild = func() {
		var j job
		if json.Unmarshal([]byte(os.Getenv(childVariable)), &j) != nil {
			return
		}
		if j.Charter.File = j.File; j.FullAt > 0 {
			_ = syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: j.FullAt, Max: j.FullAt})
		}
		progress := func(format string, _ ...any) {
			if j.FullAt > 0 {
				fmt.Println(format)
			}
		}
		plan, err := live.Prepare(live.Options{Charter: j.Charter, Folder: j.Folder, Resume: j.Resume, FreshCaps: true, Simulate: unsimulated, Progress: progress})
		if fmt.Println("ready"); err == nil {
			var result *live.Result
			if result, err = plan.Run(context.Background()); result != nil {
				fmt.Println(result.Verdict, result.StoppedBy)
			}
		}
		fmt.Println(err)
		os.Exit(0)
	}
}

func (w *world) child(fullAt uint64) *exec.Cmd {
	c := w.options.Charter
	data, err := json.Marshal(job{c, c.File, w.options.Folder, w.begun(), fullAt})
	check(w.t, err)
	child := exec.CommandContext(w.t.Context(), os.Args[0])
	child.Env = append(os.Environ(), childVariable+"="+string(data), "GORACE=atexit_sleep_ms=0")
	return child
}

func (w *world) begun() bool {
	_, err := os.Stat(w.path(exercise.ManifestFile))
	return err == nil
}

// accounted checks that the ledger has every send that the endpoint saw, and returns its totals.
func (w *world) accounted() *ledger.Totals {
	recorded := map[string]int{}
	totals := w.replay(func(h *ledger.History) { recorded[h.ID] += len(h.Attempts) })
	for _, task := range w.seen() {
		if recorded[task]--; recorded[task] < 0 {
			w.t.Errorf("the endpoint saw a send of %s that is not in the ledger", task)
		}
	}
	return totals
}

func TestKilledAtRandom(t *testing.T) {
	t.Parallel()
	const exercises = 50
	charter := newWorld(t, "task={deadline: \"500ms\", allowance: \"10ms\"}", "retry.linger=0s", "workload.rate=3000", "workload.duration=1m",
		"objective.onTime=0.01", "exercise.stopAfter={capacityErrors: 1000, misses: 1000}", "service.latency.base=40ms").options.Charter
	var sends, unreplied, cutShort atomic.Int64
	var all errgroup.Group
	all.SetLimit(5)
	for i := range exercises {
		all.Go(func() error {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(i), 7))
				w := newWorld(t)
				c, x := *charter, *charter.Exercise
				// Each cap in turn is the one that binds, at about 25 sends.
				caps := []schema.Caps{{Calls: 25, Tokens: 1e6, Spend: 5}, {Calls: 1000, Tokens: 22_000, Spend: 5}, {Calls: 1000, Tokens: 1e6, Spend: 0.066}}[i%3]
				caps.Duration = x.Caps.Duration
				c.File, c.Exercise, x.Caps, w.options.Charter = w.options.Charter.File, &x, &caps, &c
				w.serve(reply(bedrock.KindOK, 3), reply("ThrottlingException", 1), reply(bedrock.KindSilence, 1), reply(bedrock.KindReset, 1))
				x.Endpoint, x.STSEndpoint = w.bedrock, w.aws.URL

				child := w.child(0)
				out, err := child.StdoutPipe()
				check(t, err)
				check(t, child.Start())
				_, err = out.Read(make([]byte, 1))
				check(t, err)
				time.Sleep(time.Duration(random.Int64N(int64(400 * time.Millisecond))))
				_ = child.Process.Kill()
				if child.Wait() != nil {
					cutShort.Add(1)
				}

				var lost int
				if w.options.Resume, w.options.FreshCaps = w.begun(), true; w.options.Resume {
					lost = w.replay(func(h *ledger.History) {
						if disposition, _ := h.Disposition(); len(h.Attempts) > 0 && !h.Answered && !h.Released {
							equal(t, h.ID, disposition, ledger.Unresolved)
						}
					}).Unreplied
				}
				if result, err := w.try(t.Context()); err != nil {
					contains(t, err, "has no room for one send")
				} else {
					contains(t, result.StoppedBy, "exercise.caps.")
				}

				// The endpoint's count is held to the caps at the price of 100 tokens in and out, less the one throttle.
				totals, seen := w.accounted(), len(w.seen())
				if paid := int64(seen - 1); seen > caps.Calls || paid*600 > caps.Tokens || float64(paid)*0.0018 > caps.Spend {
					t.Errorf("%d sends pass the caps %+v", seen, caps)
				}
				result, err := exercise.Judge(w.options.Folder)
				check(t, err)
				if u := result.Used; u.Calls > int64(caps.Calls) || u.Tokens > caps.Tokens || u.Spend > result.Caps.Spend {
					t.Errorf("the ledger has %v, past the caps %+v", u, caps)
				}
				if totals.Unreplied < lost || result.Unknown.Tokens < int64(lost)*1656 {
					t.Errorf("%d attempts were in flight, but only %v are held", lost, result.Unknown)
				}
				sends.Add(int64(seen))
				unreplied.Add(int64(lost))
			})
			return nil
		})
	}
	_ = all.Wait()
	t.Logf("%d of %d processes were killed mid-run, with %d attempts in flight; the endpoint saw %d sends", cutShort.Load(), exercises, unreplied.Load(), sends.Load())
	if unreplied.Load() == 0 {
		t.Error("no kill found an attempt in flight")
	}
}

func TestAFullDiskStopsDispatch(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.duration=1m")
	out, err := w.child(16 << 10).Output()
	check(t, err)
	contains(t, string(out), "unverified the ledger cannot be written")
	if totals := w.accounted(); totals.Attempts == 0 {
		t.Error("nothing was sent before the disk was full")
	}
}

func TestNoReplyIsAwaitedOnceTheLedgerHasFailed(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "workload.duration=1m", "retry.linger=30s", "allocation=null")
	w.serve(reply("silence", 1))
	out, err := w.child(16 << 10).Output()
	check(t, err)
	contains(t, string(out), "unverified the ledger cannot be written")
	if strings.Contains(string(out), "Listening") {
		t.Errorf("it listened for a reply that it could not record:\n%s", out)
	}
}
