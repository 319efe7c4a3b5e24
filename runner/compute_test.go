//go:build unix

package runner_test

import (
	"context"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/cutoff/cutoff/runner"
)

// compute uses 0.6s of processor time, however fast the machine is.
func compute() {
	used := func() time.Duration {
		var usage syscall.Rusage
		_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	for now, end := used(), used()+600*time.Millisecond; now < end; {
		now = used()
	}
}

func TestGoSubjectsRealTimeIsCounted(t *testing.T) {
	short := []string{`task={deadline: "2s", allowance: "1s"}`, `service.latency={base: "10ms"}`}
	for name, take := range map[string]func(){
		"subprocess": func() { _ = exec.Command("sleep", "1").Run() },
		"computing":  compute,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			subject := around(func(ctx context.Context, task runner.Task, _ runner.Env, sound runner.Subject) (string, error) {
				take()
				return sound.Do(ctx, task)
			})
			result := evaluateText(t, runner.Params{Subject: subject, Set: short}, "submit t1\ndrain\nexpect total accepted=1\n")
			wantResult(t, result, "unverified", "over 5% of its deadline")
		})
	}
}
