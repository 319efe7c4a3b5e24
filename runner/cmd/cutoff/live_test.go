package main

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cutoff/cutoff/envelope/valkey/valkeytest"
	"github.com/cutoff/cutoff/runner/internal/fortests/livetest"
)

// TestLiveCLI gives each script a charter.cue whose endpoints are all one set of loopback mocks, and:
//
//	bedrock FILE           passes inference on to the URL in FILE, once that is written
//	manual FILE            writes the charter of the manual's rehearsal
//	requests N [NAME...]   checks how many have arrived, of all operations or the named ones
//	sending                waits for another inference request
func TestLiveCLI(t *testing.T) {
	mocks := func(ts *testscript.TestScript) *livetest.AWS { return ts.Value("aws").(*livetest.AWS) }
	await := func(ts *testscript.TestScript, done func() bool) {
		for end := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
			if time.Now().After(end) {
				ts.Fatalf("it did not happen within a minute")
			}
		}
	}
	testscript.Run(t, testscript.Params{
		Dir: "testdata/live", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			aws := livetest.Start()
			env.Defer(aws.Close)
			env.Values["aws"] = aws
			for name, value := range livetest.Environment {
				env.Setenv(name, value)
			}
			env.Setenv("AWS_ENDPOINT_URL", aws.URL)
			env.Setenv("READ", livetest.ReadGrant)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return os.WriteFile(filepath.Join(env.WorkDir, "charter.cue"), []byte(livetest.Charter(aws.URL)), 0o600)
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits": exits,
			"bedrock": func(ts *testscript.TestScript, _ bool, args []string) {
				await(ts, func() bool {
					data, _ := os.ReadFile(ts.MkAbs(args[0]))
					url, _, whole := strings.Cut(string(data), "\n")
					mocks(ts).Behave(func(b *livetest.Behaviour) { b.Bedrock = url })
					return whole
				})
			},
			"manual": func(ts *testscript.TestScript, _ bool, args []string) {
				page, err := os.ReadFile("../../../docs/live.md")
				ts.Check(err)
				_, section, _ := strings.Cut(string(page), "## Rehearsals")
				_, block, _ := strings.Cut(section, "```cue\n")
				charter, _, _ := strings.Cut(block, "```")
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(charter), 0o600))
			},
			"requests": func(ts *testscript.TestScript, negated bool, args []string) {
				if got := strconv.Itoa(len(mocks(ts).Requests(args[1:]...))); negated || got != args[0] {
					ts.Fatalf("%s requests, want %s", got, args[0])
				}
			},
			"sending": func(ts *testscript.TestScript, _ bool, _ []string) {
				before := len(mocks(ts).Requests("converse"))
				await(ts, func() bool { return len(mocks(ts).Requests("converse")) > before })
			},
		},
	})
}

func TestFleetCLI(t *testing.T) {
	server := valkeytest.Start(t)
	server.Do("ACL", "SETUSER", "operator", "on", ">hunter2", "~*", "&*", "+@all")
	testscript.Run(t, testscript.Params{
		Dir: "testdata/fleet", RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			_, address, _ := strings.Cut(server.URL, "://")
			env.Setenv("ADDRESS", address)
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}
