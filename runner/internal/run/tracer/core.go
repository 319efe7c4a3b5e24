//go:build linux && amd64

package tracer

import (
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"
)

// core is the one that a program and its tracer share. Between two, each stop costs twice as much.
type core struct {
	number int
	bound  bool
	// allowed are those that the program would have had.
	allowed unix.CPUSet
}

// guests counts the programs on each core.
var guests struct {
	sync.Mutex
	on map[int]int
}

// bind puts this thread on the core with the fewest programs. Among equals it stays where the
// kernel has put it, which knows of the machine's other work.
func (c *core) bind() error {
	if err := unix.SchedGetaffinity(0, &c.allowed); err != nil {
		return err
	}
	var current uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&current)), 0, 0) // or else 0 will do
	guests.Lock()
	defer guests.Unlock()
	c.number = int(current)
	for number := range len(c.allowed) * 64 {
		if c.allowed.IsSet(number) && guests.on[number] < guests.on[c.number] {
			c.number = number
		}
	}
	if guests.on == nil {
		guests.on = map[int]int{}
	}
	guests.on[c.number]++
	c.bound = true

	var one unix.CPUSet
	one.Set(c.number)
	return unix.SchedSetaffinity(0, &one)
}

func (c *core) leave() {
	if !c.bound {
		return
	}
	// The runtime keeps the first thread of a process even when its goroutine ends.
	_ = unix.SchedSetaffinity(0, &c.allowed)
	guests.Lock()
	defer guests.Unlock()
	guests.on[c.number]--
}

// showCores hides the binding from a program that sizes its pools by its cores.
func (t *Tracer) showCores(th *thread) {
	var mask []byte
	for _, word := range t.pace.core.allowed {
		mask = append(mask, words(uint64(word))...)
	}
	mask = mask[:min(uint64(len(mask)), th.arg(1))]
	th.write(th.arg(2), mask)
	th.answer(uint64(len(mask)))
}
