//go:build linux && amd64

package tracer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// timer is something that is due on the virtual clock.
type timer struct {
	at time.Duration
	// fire is nil once the timer has been stopped.
	fire func()
}

func (t *Tracer) setTimer(at time.Duration, fire func()) *timer {
	due := &timer{at, fire}
	t.timers.Push(at, 0, 0, due)
	return due
}

func (t *timer) stop() { t.fire = nil }

// fireNext fires the first timer, if that is due by limit.
func (t *Tracer) fireNext(limit time.Duration) (at time.Duration, fired bool) {
	for {
		at, set := t.timers.Next()
		if !set || at > limit {
			return 0, false
		}
		if due := t.timers.Pop(); due.fire != nil {
			t.page.reach(at)
			t.pace.asleep = false
			due.fire()
			return at, true
		}
	}
}

// repeater is a timer that a program sets, once or at intervals. The kernel never runs it.
type repeater struct {
	clock    uint64
	expire   func()
	interval time.Duration
	// next is nil unless it is set.
	next *timer
}

func (r *repeater) stop() {
	if r != nil && r.next != nil {
		r.next.stop()
		r.next = nil
	}
}

func (t *Tracer) arm(r *repeater, at time.Duration) {
	r.next = t.setTimer(at, func() {
		r.next = nil
		if r.interval > 0 {
			t.arm(r, max(at, t.page.now()-r.interval)+r.interval)
		}
		r.expire()
	})
}

func (t *Tracer) timeLeft(r *repeater) time.Duration {
	if r.next == nil {
		return 0
	}
	return max(r.next.at-t.page.now(), time.Microsecond)
}

// report writes a timer's interval and the time that it has left.
func (t *Tracer) report(th *thread, r *repeater, address uint64, f timeFormat) {
	th.write(address, append(f.encode(r.interval), f.encode(t.timeLeft(r))...))
}

// reset answers a call that sets a timer. Its argument arg has the setting, and the next takes the old one.
func (t *Tracer) reset(th *thread, r *repeater, arg int, f timeFormat, absolute bool) {
	if th.arg(arg) == 0 {
		th.answer(failure(unix.EFAULT))
		return
	}
	interval, validInterval := th.readTime(th.arg(arg), f)
	value, validValue := th.readTime(th.arg(arg)+pairSize, f)
	if !validInterval || !validValue {
		th.answer(failure(unix.EINVAL))
		return
	}
	t.report(th, r, th.arg(arg+1), f)
	r.stop()
	r.interval = interval
	switch {
	case value == 0:
	case absolute:
		t.arm(r, value-t.page.start(r.clock))
	default:
		t.arm(r, t.page.now()+value)
	}
	th.answer(0)
}

// stopTimers ends those that an exec ends.
func (p *process) stopTimers() {
	for _, r := range p.timers {
		r.stop()
	}
	p.timers = nil
}

// timerCalls leave a timer on processor time to the kernel.
var timerCalls = map[uint64]func(*Tracer, *thread){
	unix.SYS_ALARM: (*Tracer).setAlarm,
	unix.SYS_SETITIMER: onTimer(findAlarm, func(t *Tracer, th *thread, r *repeater) {
		t.reset(th, r, 1, timeval, false)
	}),
	unix.SYS_GETITIMER: onTimer(findAlarm, func(t *Tracer, th *thread, r *repeater) {
		t.report(th, r, th.arg(1), timeval)
		th.answer(0)
	}),
	unix.SYS_TIMER_CREATE:  (*Tracer).createTimer,
	unix.SYS_TIMER_SETTIME: onTimer(findTimer, setTime),
	unix.SYS_TIMER_GETTIME: onTimer(findTimer, getTime),
	unix.SYS_TIMER_GETOVERRUN: onTimer(findTimer, func(_ *Tracer, th *thread, _ *repeater) {
		th.answer(0)
	}),
	unix.SYS_TIMER_DELETE: onTimer(findTimer, func(_ *Tracer, th *thread, r *repeater) {
		r.stop()
		delete(th.process.timers, uint64(uint32(th.arg(0))))
		th.answer(0)
	}),
	unix.SYS_TIMERFD_SETTIME: onTimer(findTimerFile, func(t *Tracer, th *thread, r *repeater) {
		t.markTimerFile(th.process, int(int32(th.arg(0))), r)
		setTime(t, th, r)
	}),
	unix.SYS_TIMERFD_GETTIME: onTimer(findTimerFile, getTime),
}

// onTimer acts on the timer that a call names, and leaves the call to the kernel if it names none of the tracer's.
func onTimer(find func(*thread) *repeater, act func(*Tracer, *thread, *repeater)) func(*Tracer, *thread) {
	return func(t *Tracer, th *thread) {
		if r := find(th); r != nil {
			act(t, th, r)
		} else {
			th.resume(0)
		}
	}
}

func setTime(t *Tracer, th *thread, r *repeater) {
	t.reset(th, r, 2, timespec, th.arg(1)&unix.TIMER_ABSTIME != 0)
}

func getTime(t *Tracer, th *thread, r *repeater) {
	t.report(th, r, th.arg(1), timespec)
	th.answer(0)
}

func findAlarm(th *thread) *repeater {
	if int32(th.arg(0)) != unix.ITIMER_REAL {
		return nil
	}
	return th.process.realTimer()
}

func (p *process) realTimer() *repeater {
	if p.alarm == nil {
		p.alarm = &repeater{expire: func() { _ = unix.Kill(p.id, unix.SIGALRM) }}
	}
	return p.alarm
}

func (t *Tracer) setAlarm(th *thread) {
	r := th.process.realTimer()
	left := t.timeLeft(r)
	if left > 0 {
		left = max(left.Round(time.Second), time.Second)
	}
	r.stop()
	r.interval = 0
	if seconds := time.Duration(uint32(th.arg(0))); seconds > 0 {
		t.arm(r, t.page.now()+seconds*time.Second)
	}
	th.answer(uint64(left / time.Second))
}

func findTimer(th *thread) *repeater { return th.process.timers[uint64(uint32(th.arg(0)))] }

// signalEvent is the start of struct sigevent.
type signalEvent struct {
	Value          uint64
	Signal, Notify int32
	Thread         int32
}

// timerSignal is siginfo_t as a timer fills it in.
type timerSignal struct {
	signal, _, code, _ int32
	timer, _           int32
	value              uint64
	_                  [96]byte
}

func (t *Tracer) createTimer(th *thread) {
	// firstID is far above any that the kernel has given the process.
	const firstID, notifyNone, notifyThread, fromTimer = 1 << 24, 1, 4, -2
	if t.page.start(th.arg(0)) == 0 {
		th.resume(0)
		return
	}
	p := th.process
	id := uint64(firstID)
	for p.timers[id] != nil {
		id++
	}
	event := signalEvent{Value: id, Signal: int32(unix.SIGALRM)}
	if th.arg(1) != 0 {
		_, _ = binary.Decode(th.read(th.arg(1), binary.Size(event)), binary.NativeEndian, &event) // it has that size
	}

	info := &timerSignal{signal: event.Signal, code: fromTimer, timer: int32(id), value: event.Value}
	expire := func() {
		// The process may be ending.
		switch event.Notify {
		case notifyNone:
		case notifyThread:
			_, _, _ = unix.Syscall6(unix.SYS_RT_TGSIGQUEUEINFO,
				uintptr(p.id), uintptr(event.Thread), uintptr(event.Signal), uintptr(unsafe.Pointer(info)), 0, 0)
		default:
			_, _, _ = unix.Syscall(unix.SYS_RT_SIGQUEUEINFO,
				uintptr(p.id), uintptr(event.Signal), uintptr(unsafe.Pointer(info)))
		}
	}
	if p.timers == nil {
		p.timers = map[uint64]*repeater{}
	}
	p.timers[id] = &repeater{clock: th.arg(0), expire: expire}
	th.write(th.arg(2), binary.NativeEndian.AppendUint32(nil, uint32(id)))
	th.answer(0)
}

var timerFileClock = regexp.MustCompile(`clockid:\s*(\d+)`)

func findTimerFile(th *thread) *repeater {
	descriptor := int(int32(th.arg(0)))
	match := timerFileClock.FindStringSubmatch(th.proc("fdinfo/" + strconv.Itoa(descriptor)))
	if match == nil {
		return nil
	}
	p := th.process
	if p.timerFiles == nil {
		p.timerFiles = map[int]*repeater{}
	}
	if p.timerFiles[descriptor] == nil {
		p.timerFiles[descriptor] = &repeater{}
	}
	r := p.timerFiles[descriptor]
	r.clock, _ = strconv.ParseUint(match[1], 10, 32) // the kernel wrote it
	return r
}

// markTimerFile leaves a mark in the kernel's own interval, which does nothing while the timer is
// not set. By it the tracer tells at expiry that the file has not been closed, or set by another name.
func (t *Tracer) markTimerFile(p *process, descriptor int, r *repeater) {
	t.marks++
	mark := unix.ItimerSpec{Interval: unix.Timespec{Sec: int64(farthest / time.Second / 2), Nsec: t.marks % 1e9}}
	t.withFile(p, descriptor, func(file int) error { return unix.TimerfdSettime(file, 0, &mark, nil) })

	r.expire = func() {
		marked := false
		t.withFile(p, descriptor, func(file int) error {
			var now unix.ItimerSpec
			marked = unix.TimerfdGettime(file, &now) == nil && now.Interval == mark.Interval
			if !marked {
				return nil
			}
			return addExpiry(file)
		})
		if marked {
			return
		}
		r.stop()
		if t.holdsTimerFile(mark.Interval) {
			t.giveUp("it closed a timerfd that is still set under another descriptor")
		}
	}
}

// holdsTimerFile reports whether any process has one with that mark, as after a dup or a fork.
func (t *Tracer) holdsTimerFile(mark unix.Timespec) bool {
	interval := fmt.Appendf(nil, "it_interval: (%d, %d)", mark.Sec, mark.Nsec)
	for id := range t.processes {
		paths, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", id)) // the pattern is sound
		for _, path := range paths {
			if info, _ := os.ReadFile(path); bytes.Contains(info, interval) {
				return true
			}
		}
	}
	return false
}

var timerFileTicks = regexp.MustCompile(`ticks:\s*(\d+)`)

// addExpiry makes a timerfd readable at once.
func addExpiry(file int) error {
	const setTicks = 0x40085400 // TFD_IOC_SET_TICKS
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(file))
	match := timerFileTicks.FindSubmatch(info)
	if match == nil {
		return errors.Join(err, errors.ErrUnsupported)
	}
	ticks, _ := strconv.ParseUint(string(match[1]), 10, 64) // the kernel wrote it
	ticks++
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(file), setTicks, uintptr(unsafe.Pointer(&ticks)))
	if errno != 0 {
		return errno
	}
	return nil
}

// withFile borrows a timerfd from a process, unless it has been closed. To keep it would keep it open.
func (t *Tracer) withFile(p *process, descriptor int, use func(file int) error) {
	handle, err := unix.PidfdOpen(p.id, 0)
	if err == nil {
		defer func() { _ = unix.Close(handle) }()
		descriptor, err = unix.PidfdGetfd(handle, descriptor, 0)
	}
	if err == nil {
		defer func() { _ = unix.Close(descriptor) }()
		err = use(descriptor)
	}
	if err != nil && !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.EBADF) {
		t.giveUp("it uses a timerfd, which this system keeps from the tracer: %w", err)
	}
}
