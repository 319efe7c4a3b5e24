//go:build linux && amd64

package tracer

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// pageAddress is below where any program is loaded. The patch has it too.
	pageAddress = 0x70000
	pageSize    = 4096
	// tick is how far each reading moves the clock, which ends a loop that waits for it to move. The patch has it too.
	tick = 100 * time.Nanosecond
)

// Every other clock counts processor time, and stays real.
var (
	calendarClocks = []int32{unix.CLOCK_REALTIME, unix.CLOCK_REALTIME_COARSE, unix.CLOCK_REALTIME_ALARM, unix.CLOCK_TAI}
	steadyClocks   = []int32{
		unix.CLOCK_MONOTONIC, unix.CLOCK_MONOTONIC_RAW, unix.CLOCK_MONOTONIC_COARSE, unix.CLOCK_BOOTTIME,
		unix.CLOCK_BOOTTIME_ALARM,
	}
)

// shared is the memory that the tracer and every traced process have in common.
type shared struct {
	elapsed atomic.Int64
	// starts has what each clock showed when elapsed was 0, or 0 for one that stays real.
	starts [12]time.Duration

	// These are for the arguments of calls that the tracer injects or changes.
	one         uint32
	addressSize uint32
	address     [maxAddress]byte
	detours     [maxDetours][maxAddress]byte
}

// page is the virtual clock.
type page struct {
	*shared
	file   int
	memory []byte
}

func newPage() (*page, error) {
	file, err := unix.MemfdCreate("cutoff-clock", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, err
	}
	p := &page{file: file}
	err = unix.Ftruncate(file, pageSize)
	if err == nil {
		p.memory, err = unix.Mmap(file, 0, pageSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	}
	if err != nil {
		_ = unix.Close(file)
		return nil, err
	}
	p.shared = (*shared)(unsafe.Pointer(&p.memory[0]))
	p.one = 1

	// Whole seconds keep a runtime's rounding the same from run to run.
	date := systemClock(unix.CLOCK_REALTIME).Truncate(time.Second) + time.Second
	uptime := RealNow().Truncate(time.Second) + time.Second
	for _, id := range calendarClocks {
		p.starts[id] = date
	}
	for _, id := range steadyClocks {
		p.starts[id] = uptime
	}
	return p, nil
}

func (p *page) close() {
	_ = unix.Munmap(p.memory)
	_ = unix.Close(p.file)
}

func (p *page) now() time.Duration { return time.Duration(p.elapsed.Load()) }

// reach moves the clock on to at, unless readings have taken it further.
func (p *page) reach(at time.Duration) {
	for {
		now := p.elapsed.Load()
		if now >= int64(at) || p.elapsed.CompareAndSwap(now, int64(at)) {
			return
		}
	}
}

// start gives what a clock showed at first, or 0 if it is not virtual.
func (p *page) start(clock uint64) time.Duration {
	if id := uint32(clock); id < uint32(len(p.starts)) {
		return p.starts[id]
	}
	return 0
}

// remote gives the address of a field in a traced process.
func (p *page) remote(field unsafe.Pointer) uint64 {
	return pageAddress + uint64(uintptr(field)-uintptr(unsafe.Pointer(p.shared)))
}

// RealNow reads the real steady clock, even in a synctest bubble.
func RealNow() time.Duration { return systemClock(unix.CLOCK_MONOTONIC) }

// systemClock is 0 for the clock of a process that has ended.
func systemClock(id int32) time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(id, &now)
	return time.Duration(now.Nano())
}

// readClock answers a program that asks the kernel for the time, and not the vDSO.
func (t *Tracer) readClock(th *thread) {
	elapsed := time.Duration(t.page.elapsed.Add(int64(tick)))
	date := t.page.start(unix.CLOCK_REALTIME) + elapsed
	var result uint64
	switch th.regs.Orig_rax {
	case unix.SYS_CLOCK_GETTIME:
		th.write(th.arg(1), timespec.encode(t.page.start(th.arg(0))+elapsed))
	case unix.SYS_GETTIMEOFDAY:
		th.write(th.arg(0), timeval.encode(date))
		th.write(th.arg(1), words(0))
	case unix.SYS_TIME:
		result = uint64(date / time.Second)
		th.write(th.arg(0), words(result))
	}
	th.answer(result)
}

// timeFormat is a pair of words: seconds, and a count of this unit.
type timeFormat time.Duration

const (
	timespec = timeFormat(time.Nanosecond)
	timeval  = timeFormat(time.Microsecond)
	pairSize = 16

	// farthest is beyond any date that a run reaches, and safe to add to one.
	farthest = 150 * 365 * 24 * time.Hour
)

func (f timeFormat) encode(d time.Duration) []byte {
	return words(uint64(d/time.Second), uint64(d%time.Second/time.Duration(f)))
}

// readTime is not valid if the kernel would refuse it.
func (th *thread) readTime(address uint64, f timeFormat) (d time.Duration, valid bool) {
	seconds := time.Duration(th.readWord(address))
	fraction := time.Duration(th.readWord(address+8)) * time.Duration(f)
	// Only select carries a fraction that is too large over into seconds.
	valid = seconds >= 0 && fraction >= 0 && (fraction < time.Second || f == timeval)
	return min(seconds, farthest/time.Second)*time.Second + fraction, valid
}
