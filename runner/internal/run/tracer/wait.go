//go:build linux && amd64

package tracer

import (
	"regexp"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// waitKind describes a call that waits with a timeout.
type waitKind struct {
	// arg holds the timeout: a pointer to a time in this format or, with no format, milliseconds.
	arg    int
	format timeFormat
	// clock, if set, gives the clock that the timeout is an instant of, unless it is a span.
	clock func(*thread) (id uint64, absolute bool)
	// expiry is the call's error at its timeout, if it has one.
	expiry unix.Errno
	// countsDown is set if the call leaves the time that is left in its timeout.
	countsDown bool
	// sleeps is set if only time or a signal can end the call. Its next argument takes the time that is left.
	sleeps bool
	// hasSets marks select, which empties its sets at a timeout.
	hasSets bool
}

var waits = map[uint64]*waitKind{
	unix.SYS_NANOSLEEP:       {arg: 0, format: timespec, sleeps: true},
	unix.SYS_CLOCK_NANOSLEEP: {arg: 2, format: timespec, sleeps: true, clock: sleepClock},
	unix.SYS_POLL:            {arg: 2},
	unix.SYS_PPOLL:           {arg: 2, format: timespec, countsDown: true},
	unix.SYS_SELECT:          {arg: 4, format: timeval, countsDown: true, hasSets: true},
	unix.SYS_PSELECT6:        {arg: 4, format: timespec, countsDown: true, hasSets: true},
	unix.SYS_EPOLL_WAIT:      {arg: 3},
	unix.SYS_EPOLL_PWAIT:     {arg: 3},
	unix.SYS_EPOLL_PWAIT2:    {arg: 3, format: timespec},
	unix.SYS_FUTEX:           {arg: 3, format: timespec, expiry: unix.ETIMEDOUT, clock: futexClock},
	unix.SYS_RT_SIGTIMEDWAIT: {arg: 2, format: timespec, expiry: unix.EAGAIN},
	unix.SYS_SEMTIMEDOP:      {arg: 3, format: timespec, expiry: unix.EAGAIN},
	unix.SYS_MQ_TIMEDSEND:    {arg: 4, format: timespec, expiry: unix.ETIMEDOUT, clock: calendarClock},
	unix.SYS_MQ_TIMEDRECEIVE: {arg: 4, format: timespec, expiry: unix.ETIMEDOUT, clock: calendarClock},
}

func sleepClock(th *thread) (id uint64, absolute bool) {
	return th.arg(0), th.arg(1)&unix.TIMER_ABSTIME != 0
}

func calendarClock(*thread) (id uint64, absolute bool) { return unix.CLOCK_REALTIME, true }

// The futex operations that take a timeout, and the parts of that argument.
const (
	futexWait          = 0
	futexLockPI        = 6
	futexWaitBitset    = 9
	futexWaitRequeuePI = 11
	futexLockPI2       = 13

	futexOperation = 0x7f
	futexByDate    = 0x100
)

func futexClock(th *thread) (id uint64, absolute bool) {
	operation := th.arg(1) & futexOperation
	if th.arg(1)&futexByDate != 0 || operation == futexLockPI {
		return unix.CLOCK_REALTIME, operation != futexWait
	}
	return unix.CLOCK_MONOTONIC, operation != futexWait
}

// filter stops the call only if it has a timeout.
func (k *waitKind) filter(call uint64) program {
	const endless = 1<<32 - 1
	switch {
	case k.format == 0:
		return slices.Concat(load(argumentAt(k.arg)), ifEqual(0, allow), ifEqual(endless, allow), stop)
	case call != unix.SYS_FUTEX:
		return ifGiven(k.arg, stop)
	}
	p := append(load(argumentAt(1)), unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: futexOperation})
	for _, operation := range []uint32{futexWait, futexLockPI, futexWaitBitset, futexWaitRequeuePI, futexLockPI2} {
		p = append(p, ifEqual(operation, ifGiven(k.arg, stop))...)
	}
	return append(p, allow...)
}

// wait is one timed wait, which the kernel takes for an endless one.
type wait struct {
	*waitKind
	// place tells the call from any other: its instruction and its stack.
	place    [2]uint64
	absolute bool
	timer    *timer
	expired  bool
}

func (t *Tracer) beginWait(th *thread, kind *waitKind) {
	w := &wait{waitKind: kind, place: [2]uint64{th.regs.Rip, th.regs.Rsp}}
	end, timed := t.endOf(th, w)
	if th.broken != nil && th.broken.place == w.place {
		end = th.broken.timer.at
	}
	th.broken = nil
	if !timed {
		th.resume(0)
		return
	}
	th.waiting = w
	w.timer = t.setTimer(end, func() {
		w.expired = true
		t.latest = th
		th.ptrace(unix.PTRACE_INTERRUPT, 0)
	})

	endless := th.regs
	switch {
	case kind.sleeps:
		endless.Orig_rax = unix.SYS_PAUSE
	case kind.format == 0:
		*argument(&endless, kind.arg) = ^uint64(0)
	default:
		*argument(&endless, kind.arg) = 0
	}
	th.change(endless)
}

// endOf gives the time at which a wait ends. It is not timed if the kernel can have the call as it is.
func (t *Tracer) endOf(th *thread, w *wait) (end time.Duration, timed bool) {
	if w.format == 0 {
		span := time.Duration(int32(th.arg(w.arg))) * time.Millisecond
		return t.page.now() + span, span > 0
	}
	timeout, valid := th.readTime(th.arg(w.arg), w.format)
	clock := uint64(unix.CLOCK_MONOTONIC)
	if w.clock != nil {
		clock, w.absolute = w.clock(th)
	}
	start := t.page.start(clock)
	switch {
	case !valid || start == 0 || timeout == 0:
		return 0, false
	case w.absolute:
		return timeout - start, true
	}
	return t.page.now() + timeout, true
}

// The kernel's own results for a call that a signal broke off. After the middle one it begins the
// call again, unless a handler has run.
const (
	firstRestart       unix.Errno = 512
	restartIfUnhandled unix.Errno = 514
	lastRestart        unix.Errno = 516
)

// endWait gives a wait the result that it would have had in real time.
func (th *thread) endWait() {
	w := th.waiting
	th.stopWaiting()
	regs := &th.regs
	errno := unix.Errno(-regs.Rax)
	interrupted := errno == unix.EINTR || errno >= firstRestart && errno <= lastRestart
	left := max(w.timer.at-th.tracer.page.now(), 0)
	switch {
	case interrupted && w.expired:
		regs.Rax = failure(w.expiry)
		if w.hasSets {
			th.emptySets()
		}
	case interrupted:
		// A traced thread is woken even by a signal that it ignores.
		regs.Rax = failure(restartIfUnhandled)
		th.broken = w
		if w.sleeps && !w.absolute {
			th.write(th.arg(w.arg+1), timespec.encode(left))
		}
	}
	if w.countsDown {
		th.write(th.arg(w.arg), w.format.encode(left))
	}
}

func (th *thread) emptySets() {
	const wordBits = 64
	empty := make([]byte, (uint32(th.arg(0))+wordBits-1)/wordBits*8)
	for set := 1; set <= 3; set++ {
		th.write(th.arg(set), empty)
	}
}

func (th *thread) stopWaiting() {
	if th.waiting != nil {
		th.waiting.timer.stop()
	}
	th.waiting = nil
	th.broken = nil
}

var caughtSignals = regexp.MustCompile(`SigCgt:\s*(\w+)`)

// noteSignal forgets a broken wait if the signal has a handler. The program then sees EINTR, and any wait is new.
func (th *thread) noteSignal(signal unix.Signal) {
	if th.broken == nil {
		return
	}
	match := caughtSignals.FindStringSubmatch(th.proc("status"))
	if match == nil {
		return
	}
	caught, _ := strconv.ParseUint(match[1], 16, 64) // the kernel wrote it
	if caught&(1<<(signal-1)) != 0 {
		th.broken = nil
	}
}
