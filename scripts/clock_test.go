//go:build linux && amd64

package scripts_test

import (
	"fmt"
	"math"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cutoff/cutoff/runner"
)

const clockCharter = "testdata/clock/charter.cue"

var python3 = []string{"python3", "-c", "import ctypes; assert __import__('sys').version_info >= (3, 11)"}

func evaluate(t *testing.T, p runner.Params, script string) *runner.Result {
	t.Helper()
	need(t, python3)
	path := filepath.Join(t.TempDir(), "script.txtar")
	if err := os.WriteFile(path, []byte(script), 0o600); err != nil {
		t.Fatal(err)
	}
	p.Charter, p.Scripts = clockCharter, []string{path}
	return runner.Evaluate(t, p)[0]
}

func once(task string) string {
	return fmt.Sprintf("submit %s\ndrain\nexpect task %[1]s disposition=accepted\n", task)
}

// want checks the verdict, why the run was in real time, and what was told.
func want(t *testing.T, r *runner.Result, verdict, realTime, told string) {
	t.Helper()
	details := runner.Details(r)
	if string(r.Verdict) != verdict || !regexp.MustCompile("(?s)"+told).MatchString(details) {
		t.Errorf("verdict %s, want %s and %q:\n%s", r.Verdict, verdict, told, details)
	}
	if (realTime == "") != (r.RealTime == "") || !strings.Contains(r.RealTime, realTime) {
		t.Errorf("real time since %q, want %q", r.RealTime, realTime)
	}
}

// sentAfter gives each task's time from its intake to its first send.
func sentAfter(r *runner.Result) map[string]time.Duration {
	waits := map[string]time.Duration{}
	for _, e := range r.Logs.Wire {
		if e.Kind == "intake" {
			waits[e.Task] -= e.At
		} else if e.Request != nil && e.Number == 1 {
			waits[e.Task] += e.At
		}
	}
	return waits
}

func TestEveryWaitIsExact(t *testing.T) {
	waits := strings.Fields(`sleep nanosleep event asyncio poll ppoll epoll sigtimedwait subprocess select-empties-its-sets
		future socket-timeout alarm interval-timer posix-timer timerfd ignored-signal handled-signal forked-worker
		every-clock brief-spin small-writes`)
	var script string
	for _, name := range waits {
		script += once(name)
	}
	result := evaluate(t, runner.Params{}, script)
	want(t, result, "pass", "", "")
	seen := sentAfter(result)
	for _, name := range waits {
		if (seen[name] - 3*time.Second).Abs() > time.Millisecond {
			t.Errorf("%s took %v, want 3s", name, seen[name])
		}
	}
}

func TestBackgroundResendIsSeen(t *testing.T) {
	want(t, evaluate(t, runner.Params{}, once("resend")), "fail", "", `rule deadline .* at 9m0`)
}

func TestTroubleLateInTheWatchLosesNothing(t *testing.T) {
	const told = `watched only until 9m30.*SO_RCVTIMEO`
	want(t, evaluate(t, runner.Params{}, once("resend")+once("trouble-later")), "fail", "", `rule deadline .*`+told)
	want(t, evaluate(t, runner.Params{}, once("trouble-later")), "pass", "", told)
}

func TestOneScriptsClockIsNotAnothers(t *testing.T) {
	need(t, python3)
	dir := t.TempDir()
	for name, task := range map[string]string{"a": "receive-timeout", "b": "resend", "c": "resend", "d": "resend"} {
		if err := os.WriteFile(filepath.Join(dir, name+".txtar"), []byte(once(task)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	results := runner.Evaluate(t, runner.Params{Charter: clockCharter, Scripts: []string{dir}})
	want(t, results[0], "pass", "SO_RCVTIMEO", "")
	for _, result := range results[1:] {
		want(t, result, "fail", "", "rule deadline")
	}
}

func TestATasksComputingIsAddedUp(t *testing.T) {
	// The first task uses up what is put down to loading code, and the rest thin the mean out.
	script := once("warm-up") + "submit plain count=20\ndrain\n" + once("in-two-steps")
	want(t, evaluate(t, runner.Params{}, script), "unverified", "", "computes")
}

func TestComputingAtOneInstantIsAddedUp(t *testing.T) {
	const script = "reply * ok after=9.5s times=any\nsubmit t count=10\ndrain\nexpect total accepted=10\n"
	p := set(`subject.env.COMPUTE="0.1" task.deadline=10s`)
	p.App = "python3 -B testdata/clock/slots.py"
	want(t, evaluate(t, p, script), "unverified", "", "at the same time")
	p.Set = append(p.Set, "subject.cores=4")
	want(t, evaluate(t, p, script), "pass", "", "")
}

func TestComputingPutsOffATimeout(t *testing.T) {
	script := "reply give-up silence\nsubmit give-up\ndrain\nexpect total accepted=0\n"
	want(t, evaluate(t, set("task.overhead=1s"), script), "unverified", "", "only 100ms before its cutoff")
}

func TestComputingIsNotFree(t *testing.T) {
	for name, c := range map[string]struct{ set, verdict, told string }{
		"over 5%":          {"", "unverified", `computes.* task\.overhead`},
		"under 5%":         {"task.deadline=30s", "pass", ""},
		"allowed for":      {"task.overhead=1s", "pass", ""},
		"no time to spare": {"task.overhead=1s service.latency.base=4.9s", "unverified", "only 100ms before its cutoff"},
	} {
		t.Run(name, func(t *testing.T) {
			result := evaluate(t, set(c.set), once("compute"))
			want(t, result, c.verdict, "", c.told)
			if result.Compute < 600*time.Millisecond {
				t.Errorf("measured %v of computing, want at least 600ms", result.Compute)
			}
		})
	}
}

func TestLoadNeedsItsCores(t *testing.T) {
	need(t, python3)
	p := set(`workload.rate=1200 workload.duration=2s service.latency.base=1ms subject.env.COMPUTE="0.05"`)
	p.Charter = clockCharter
	if r := runner.EvaluateLoad(t, p); r.Verdict != "unverified" || !strings.Contains(fmt.Sprint(r.Problems), "subject.cores") {
		t.Errorf("on one core: %s, %v", r.Verdict, r.Problems)
	}
	p.Set = append(p.Set, "subject.cores=4")
	if r := runner.EvaluateLoad(t, p); r.Soundness() != "pass" {
		t.Errorf("on four cores: %s, %v %v", r.Verdict, r.Problems, r.Gaps)
	}
}

// slowServer answers in real time, after so long that a clock which moved meanwhile would end the app's wait.
func slowServer(t *testing.T, network, address, start string) string {
	listener, err := net.Listen(network, address)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			_, _ = connection.Read(make([]byte, 1))
			_, _ = connection.Write([]byte(start))
			time.Sleep(150 * time.Millisecond)
			_, _ = connection.Write([]byte("!"))
			_ = connection.Close()
		}
	}()
	return listener.Addr().String()
}

func TestOutsideServer(t *testing.T) {
	for network, address := range map[string]string{"tcp": "127.0.0.1:0", "unix": filepath.Join(t.TempDir(), "socket")} {
		t.Run(network, func(t *testing.T) {
			t.Parallel()
			server := slowServer(t, network, address, "")
			p := runner.Params{Set: []string{fmt.Sprintf("subject.env.SERVER=%q", server), "task.deadline=30s"}}
			want(t, evaluate(t, p, once("ask-server")), "pass", "it connects to "+server, "")

			p.Set = append(p.Set, fmt.Sprintf("subject.timeless=[%q]", server))
			result := evaluate(t, p, once("ask-server"))
			want(t, result, "pass", "", "")
			if took := sentAfter(result)["ask-server"]; took > time.Millisecond {
				t.Errorf("the server took %v on the virtual clock", took)
			}
			if result.Compute < 140*time.Millisecond {
				t.Errorf("measured %v of the server's 150ms", result.Compute)
			}
		})
	}
}

func TestServerThatPausesInAnAnswerKeepsTime(t *testing.T) {
	t.Parallel()
	server := slowServer(t, "tcp", "127.0.0.1:0", "first part")
	p := runner.Params{Set: []string{
		fmt.Sprintf("subject.env.SERVER=%q", server), fmt.Sprintf("subject.timeless=[%q]", server),
	}}
	want(t, evaluate(t, p, once("ask-server-or-not")), "pass", "paused in an answer", "")
}

func TestCallFromOutsideTheRun(t *testing.T) {
	t.Parallel()
	note := filepath.Join(t.TempDir(), "note")
	go func() {
		var links []string
		for ; links == nil && t.Context().Err() == nil; time.Sleep(10 * time.Millisecond) {
			links, _ = filepath.Glob(note + "?*")
		}
		for _, link := range links {
			address, _ := os.Readlink(link)
			if connection, err := net.Dial("tcp", address); err == nil {
				_ = connection.Close()
			}
		}
		_ = os.WriteFile(note, nil, 0o600)
	}()
	p := runner.Params{Set: []string{fmt.Sprintf("subject.env.NOTE=%q", note)}}
	want(t, evaluate(t, p, once("hand-over")), "pass", "a process that it did not start", "")
}

func TestWhatTheClockCannotFollowRunsInRealTime(t *testing.T) {
	for task, cause := range map[string]string{
		"spin":            "a loop that spins",
		"stop-itself":     "stopped by a signal",
		"receive-timeout": "SO_RCVTIMEO",
		"debugger":        "ptrace",
		"renamed-timerfd": "timerfd",
		"heartbeat":       "change time",
	} {
		t.Run(task, func(t *testing.T) {
			t.Parallel()
			want(t, evaluate(t, runner.Params{}, once(task)), "pass", cause, "")
		})
	}
	t.Run("asked", func(t *testing.T) {
		t.Parallel()
		want(t, evaluate(t, runner.Params{Speed: 1}, once("plain")), "pass", "a speed of 1", "")
	})
}

// inCopy runs the test again in a process of its own, and reports whether this is that process.
func inCopy(t *testing.T, attributes *syscall.SysProcAttr) bool {
	if os.Getenv("IN_COPY") != "" {
		return true
	}
	need(t, python3)
	t.Parallel()
	command := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$", "-test.parallel=8")
	command.Env = append(os.Environ(), "IN_COPY=1")
	command.SysProcAttr = attributes
	out, err := command.CombinedOutput()
	if command.ProcessState == nil && os.Getenv("CI") == "" {
		t.Skipf("it needs user namespaces: %v", err)
	}
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	return false
}

// addHost gives this network namespace, which has no route out, an address that is not loopback's.
func addHost(t *testing.T, ip net.IP) {
	socket, _ := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	up, _ := unix.NewIfreq("lo")
	up.SetUint16(unix.IFF_UP)
	alias, _ := unix.NewIfreq("lo:1")
	_ = alias.SetInet4Addr(ip.To4())
	if unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, up) != nil || unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias) != nil {
		t.Fatal("the test host could not be set up")
	}
}

func TestOfflineIsEnforced(t *testing.T) {
	if !inCopy(t, &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}) {
		return
	}
	if interfaces, _ := net.Interfaces(); len(interfaces) == 0 || interfaces[0].Flags&net.FlagUp != 0 {
		t.Fatal("this is not a new network namespace")
	}
	const host = "192.0.2.1"
	addHost(t, net.ParseIP(host))

	for i, c := range []struct {
		name, set, realTime, told string
		speed                     float64
		reaches                   bool
	}{
		{name: "virtual", told: "refused a connection to " + host},
		{name: "real", speed: 1, realTime: "speed", told: "refused a connection to " + host},
		{name: "let through", set: "subject.env.NO_PROXY=" + host, realTime: "reach " + host, reaches: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			address := fmt.Sprintf("%s:%d", host, 4000+i)
			streams, err := net.Listen("tcp", address)
			if err != nil {
				t.Fatal(err)
			}
			datagrams, err := net.ListenPacket("udp", address)
			if err != nil {
				t.Fatal(err)
			}
			p := set(fmt.Sprintf("%s subject.env.SERVER=%q", c.set, address))
			p.Speed = c.speed
			want(t, evaluate(t, p, once("leave-the-machine")), "pass", c.realTime, c.told)

			_ = streams.(*net.TCPListener).SetDeadline(time.Now().Add(200 * time.Millisecond))
			_, streamErr := streams.Accept()
			_ = datagrams.SetDeadline(time.Now().Add(200 * time.Millisecond))
			_, _, datagramErr := datagrams.ReadFrom(make([]byte, 16))
			if (streamErr == nil) != c.reaches || (datagramErr == nil) != c.reaches {
				t.Errorf("the host saw: %v, and %v", streamErr, datagramErr)
			}
		})
	}
}

// refuseTracing does what some sandboxes do.
func refuseTracing(t *testing.T) {
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS},
		{Code: unix.BPF_JMP | unix.BPF_JEQ, K: unix.SYS_PTRACE, Jf: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
	}
	program := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP,
		unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_TSYNC, uintptr(unsafe.Pointer(program)))
	if errno != 0 {
		t.Fatal(errno)
	}
}

func TestWithTracingRefused(t *testing.T) {
	if !inCopy(t, nil) {
		return
	}
	refuseTracing(t)
	const cause = "refuses to trace"
	p := runner.Params{Charter: clockCharter}
	for name, run := range map[string]func(*testing.T) (verdict any, told string){
		"test": func(t *testing.T) (any, string) {
			r := evaluate(t, p, once("sleep"))
			return r.Verdict, r.RealTime
		},
		"load": func(t *testing.T) (any, string) {
			r := runner.EvaluateLoad(t, p)
			return r.Soundness(), fmt.Sprint(r.Assumptions)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			if verdict, told := run(t); fmt.Sprint(verdict) != "pass" || !strings.Contains(told, cause) {
				t.Errorf("%s, with %q", verdict, told)
			}
		})
	}
}

func TestErlangsFigure(t *testing.T) {
	need(t, python3)
	r := runner.EvaluateLoad(t, runner.Params{Charter: "testdata/clock/erlang.cue"})
	const exact = 0.0787 // Erlang's loss formula, for 7 erlangs on 10 slots
	if lost := 1 - r.OnTime; r.Soundness() != "pass" || math.Abs(lost-exact) > 0.02 {
		t.Errorf("it lost %.4f of %d tasks, want about %v: %v", lost, r.Tasks, exact, r.Faults())
	}
}
