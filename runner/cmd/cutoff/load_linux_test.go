package main

import (
	"flag"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"
)

// timed runs the real command, which tunes its own collector, on the example charter.
func timed(t *testing.T, cores string, args ...string) (took time.Duration, peakMiB int64) {
	if flag.Lookup("test.bench").Value.String() == "" {
		t.Skip("a benchmark: run it with -bench . -run TestScale -v")
	}
	command := exec.Command(built(t), append(args, "-c", "../../../scripts/charter.cue")...)
	command.Env = append(os.Environ(), "GOMAXPROCS="+cores)
	start := time.Now()
	// Time on the processor, beside time on the clock, shows whether the machine was busy with something else.
	defer func() {
		t.Logf("%s on %s cores: %.1f s, with %.1f s of processor time", args[0], cores, took.Seconds(), (command.ProcessState.UserTime() + command.ProcessState.SystemTime()).Seconds())
	}()
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return time.Since(start), command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss >> 10
}

func TestScaleWithCores(t *testing.T) {
	var one, two time.Duration
	const rounds = 3
	for range rounds {
		a, _ := timed(t, "1", "sweep")
		b, _ := timed(t, "2", "sweep")
		one, two = one+a, two+b
	}
	t.Logf("the example's sweep: %.1f s on one core and %.1f s on two: %.2f × faster", one.Seconds()/rounds, two.Seconds()/rounds, one.Seconds()/two.Seconds())
}

func TestScaleWithTasks(t *testing.T) {
	run := func(duration string) (time.Duration, int64) {
		return timed(t, "2", "load", "--set", "service.refill=sliding", "--rate", "50", "--duration", duration)
	}
	before, _ := run("2000m")
	large, peak := run("20000m")
	after, small := run("2000m")
	t.Logf("100,000 tasks: %.1f s and %d MiB; 1,000,000: %.1f s and %d MiB: %.1f × as long",
		(before+after).Seconds()/2, small, large.Seconds(), peak, 2*large.Seconds()/(before+after).Seconds())
}
