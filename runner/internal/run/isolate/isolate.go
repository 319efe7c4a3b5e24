// Package isolate runs a user's Go subject in a second copy of the test binary.
//
// A panic on a goroutine that the subject started, a busy loop, or a wait that
// the virtual clock cannot see would otherwise take every other script with it.
// The copy reruns the calling test as far as the same call, does one job there,
// and exits.
package isolate

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"testing/cryptotest"

	"github.com/cutoff/cutoff/runner/internal/run/clock"
	"github.com/cutoff/cutoff/runner/internal/run/process"
)

// jobVariable names the folder that holds the copy's job, and takes its result.
const jobVariable = "CUTOFF_JOB"

// startDir is where the test binary began, before any test could change it.
var startDir, _ = os.Getwd()

// Site is one call into package runner, which a copy of the binary can find again.
type Site struct {
	t *testing.T
	// Test and Call name it: the test's Call-th.
	Test string
	Call int
}

var (
	callsMu sync.Mutex
	calls   = map[*testing.T]int{}
)

// Here names the present call. Every entry point that isolates must call it exactly once.
func Here(t *testing.T) Site {
	callsMu.Lock()
	defer callsMu.Unlock()
	calls[t]++
	return Site{t, t.Name(), calls[t]}
}

// InCopy reports whether this process is a copy. An entry point must then call
// [Serve] if it has a Go subject, and in any case do nothing else.
func InCopy() bool { return os.Getenv(jobVariable) != "" }

type order[Job any] struct {
	Site Site
	Seed uint64
	Job  Job
}

type outcome[Result any] struct {
	Result Result
	Crash  *Crash
}

// Crash is how a copy ended without a result that can be used.
type Crash struct {
	// Stuck is set if the subject may be sound, but waited in a way that the
	// virtual clock cannot follow. Otherwise the subject is at fault.
	Stuck   bool
	Message string
}

func (c *Crash) Error() string { return c.Message }

// Run does a job in a copy of the binary. Job and Result travel as JSON. The
// error is a [*Crash] if the subject brought the copy down, or called AWS from it.
func Run[Job, Result any](site Site, seed uint64, region string, job Job) (result Result, err error) {
	dir, err := os.MkdirTemp("", "cutoff-")
	if err != nil {
		return result, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	data, err := json.Marshal(order[Job]{site, seed, job})
	if err != nil {
		return result, err
	}
	if err := os.WriteFile(filepath.Join(dir, "job"), data, 0o600); err != nil {
		return result, err
	}

	self, err := os.Executable()
	if err != nil {
		return result, err
	}
	fence, err := newFence()
	if err != nil {
		return result, err
	}
	defer fence.Close()
	variables := map[string]string{
		jobVariable: dir, "TMPDIR": dir,
		"GORACE": strings.TrimSpace(os.Getenv("GORACE") + " atexit_sleep_ms=0 halt_on_error=1"),
	}
	maps.Copy(variables, fence.Variables)
	command := exec.Command(self, append(userFlags(), "-test.run="+Pattern(site.Test))...)
	command.Dir = startDir
	command.Env = process.Environment(region, variables)
	output := &headAndTail{}
	command.Stdout = output
	command.Stderr = output
	// The copy exits when this pipe closes, however this process ends.
	if _, err := command.StdinPipe(); err != nil {
		return result, err
	}
	runErr := command.Run()
	err = fence.judge(site)
	if err != nil {
		return result, err
	}

	var o outcome[Result]
	data, err = os.ReadFile(filepath.Join(dir, "result"))
	if err != nil || runErr != nil {
		return result, crashOf(runErr, output.String())
	}
	if err := json.Unmarshal(data, &o); err != nil {
		return result, err
	}
	if o.Crash != nil {
		return result, o.Crash
	}
	return o.Result, nil
}

// userFlags are the test's own flags, without those of package testing.
func userFlags() (flags []string) {
	for _, arg := range os.Args[1:] {
		if strings.HasPrefix(arg, "-") && !strings.HasPrefix(strings.TrimLeft(arg, "-"), "test.") {
			flags = append(flags, arg)
		}
	}
	return flags
}

// Pattern is the -run pattern that selects exactly one test.
func Pattern(test string) string {
	parts := strings.Split(test, "/")
	for i, part := range parts {
		parts[i] = "^" + regexp.QuoteMeta(part) + "$"
	}
	return strings.Join(parts, "/")
}

var crashStart = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)`)

func crashOf(runErr error, output string) error {
	if _, exited := errors.AsType[*exec.ExitError](runErr); runErr != nil && !exited {
		return runErr
	}
	if at := crashStart.FindStringIndex(output); at != nil {
		return &Crash{Message: "the subject crashed the process:\n" + clock.ShortStack(output[at[0]:])}
	}
	if runErr != nil {
		return &Crash{Message: fmt.Sprintf("the subject ended the process (%v). Its last output:\n%s",
			runErr, output[max(len(output)-1000, 0):])}
	}
	return &Crash{Stuck: true, Message: "the test binary, run again for this script, ended without a result: " +
		"the test must reach the same runner call each time, and the subject must not exit\n" +
		output[max(len(output)-1000, 0):]}
}

// Serve does the copy's job and exits, if the job is this site's. Otherwise it returns.
func Serve[Job, Result any](site Site, do func(Job) Result) {
	dir := os.Getenv(jobVariable)
	data, err := os.ReadFile(filepath.Join(dir, "job"))
	var addressed order[json.RawMessage]
	err = errors.Join(err, json.Unmarshal(data, &addressed))
	if err != nil {
		site.t.Fatal(err)
	}
	if addressed.Site.Test != site.Test || addressed.Site.Call != site.Call {
		return
	}
	var job Job
	if err := json.Unmarshal(addressed.Job, &job); err != nil {
		site.t.Fatal(err)
	}

	var once sync.Once
	finish := func(o outcome[Result]) {
		once.Do(func() {
			data, err := json.Marshal(o)
			err = errors.Join(err, os.WriteFile(filepath.Join(dir, "result"), data, 0o600))
			if err != nil {
				panic(err)
			}
			os.Exit(0)
		})
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	go func() { finish(outcome[Result]{Crash: watch()}) }()
	serving = site.t
	Seed(addressed.Seed)
	finish(outcome[Result]{Result: do(job)})
}

// serving is the test whose job this copy does.
var serving *testing.T

// Seed makes the SDK's own jitter repeatable from here on, in a copy. Package
// testing forbids that in a parallel test, which then runs with real randomness.
func Seed(seed uint64) {
	if serving != nil {
		defer func() { _ = recover() }()
		cryptotest.SetGlobalRandom(serving, seed)
	}
}

// headAndTail keeps the end of a copy's output, or a crash from its beginning.
type headAndTail struct{ bytes.Buffer }

func (b *headAndTail) ReadFrom(r io.Reader) (int64, error) { return io.Copy(struct{ io.Writer }{b}, r) }

func (b *headAndTail) Write(p []byte) (int, error) {
	const keep = 1 << 20
	if b.Len() > 2*keep {
		if crashStart.Match(b.Bytes()[:keep]) {
			return len(p), nil
		}
		b.Next(keep)
	}
	return b.Buffer.Write(p)
}
