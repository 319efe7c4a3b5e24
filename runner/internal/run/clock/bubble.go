package clock

import (
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
)

var bubbleTag = regexp.MustCompile(`synctest bubble \d+[\],]`)

func (virtualClock) Enter(t *testing.T, f func()) (leak string) {
	var own []byte
	defer func() {
		if p := recover(); p != nil {
			if !strings.HasPrefix(fmt.Sprint(p), "deadlock: main bubble goroutine has exited") {
				panic(p)
			}
			leak = describeLeak(strings.TrimRight(string(bubbleTag.Find(own)), "],"))
		}
	}()
	synctest.Test(t, func(*testing.T) {
		own = make([]byte, 128)
		own = own[:runtime.Stack(own, false)]
		f()
	})
	return ""
}

func describeLeak(tag string) string {
	dump := make([]byte, 8<<20)
	var stacks []string
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if found := bubbleTag.FindString(stack); found != "" && found[:len(found)-1] == tag {
			stacks = append(stacks, stack)
		}
	}
	if len(stacks) == 0 {
		return "a goroutine was still blocked after the run"
	}
	return fmt.Sprintf("goroutines still blocked after the run, though every context was cancelled and Close "+
		"called: %d. The first:\n%s",
		len(stacks), ShortStack(stacks[0]))
}

// ShortStack keeps the top of a goroutine's stack, where the cause is.
func ShortStack(stack string) string {
	const keep = 17
	lines := strings.Split(strings.TrimSpace(stack), "\n")
	if len(lines) > keep {
		lines = append(lines[:keep], "...")
	}
	return strings.Join(lines, "\n")
}
