package isolate

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/clock"
)

const (
	glance = 250 * time.Millisecond
	// A virtual clock that stands still is given up on after stuckAfter if every
	// goroutine is waiting, and after busyAfter if one is running.
	stuckAfter = 2 * time.Second
	busyAfter  = 10 * time.Second
)

var (
	header = regexp.MustCompile(`^goroutine \d+ \[([^,\]]+)[^\]]*synctest bubble`)
	socket = regexp.MustCompile(`IO wait|syscall`)
)

// watch returns once the virtual clock has stopped for good, in real time.
func watch() *Crash {
	var still, waiting time.Duration
	for last := clock.Steps(); ; {
		countWaits(glance)
		if now := clock.Steps(); now != last {
			last = now
			still = 0
			waiting = 0
			continue
		}
		running, blocked, state := bubbleGoroutines()
		if running == "" && blocked == "" {
			continue
		}
		still += glance
		waiting += glance
		if running != "" {
			waiting = 0
		}
		switch {
		case waiting >= stuckAfter:
			kind := "a lock, or a channel made outside the script,"
			if socket.MatchString(state) {
				kind = "a socket or a file"
			}
			return &Crash{Stuck: true, Message: fmt.Sprintf(
				"the subject waits on %s which keeps the virtual clock from moving. "+
					"If this is no deadlock, test the application as a process:\n%s",
				kind, clock.ShortStack(blocked))}
		case still >= busyAfter && running != "":
			return &Crash{Message: fmt.Sprintf("the subject ran for %v of real time without waiting, "+
				"as in a busy loop:\n%s", busyAfter, clock.ShortStack(running))}
		}
	}
}

// bubbleGoroutines finds the stack of one that is running, and of one whose wait is not on the virtual clock.
func bubbleGoroutines() (running, blocked, blockedState string) {
	dump := make([]byte, 16<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		switch match := header.FindStringSubmatch(stack); {
		case match == nil || strings.Contains(match[1], "durable"):
		case match[1] == "running" || match[1] == "runnable" || strings.HasPrefix(match[1], "GC ") ||
			match[1] == "preempted":
			running = stack
		default:
			blocked = stack
			blockedState = match[1]
		}
	}
	return running, blocked, blockedState
}
