//go:build linux && amd64

package tracer

import (
	"errors"

	"golang.org/x/sys/unix"
)

// onlyTraced leaves alone the other children of this program, even one that this thread started
// for another goroutine. The kernel counts a traced thread as a clone.
const onlyTraced = unix.WCLONE | unix.WNOTHREAD

const stoppedItself = "it was stopped by a signal"

// attend deals with the next stop or end of any thread, and reports whether there was one.
func (t *Tracer) attend(options int) bool {
	var status unix.WaitStatus
	id, err := unix.Wait4(-1, &status, onlyTraced|options, nil)
	t.pace.asleep = t.pace.asleep && id == 0
	switch {
	case errors.Is(err, unix.EINTR):
	case err != nil:
		t.ended = true
	case id == 0:
		return false
	case status.Stopped():
		t.stopped(id, status)
	case t.threads[id] != nil:
		t.exited(t.threads[id], status)
	}
	return true
}

func (t *Tracer) exited(th *thread, status unix.WaitStatus) {
	th.close()
	// A process's first thread is reported last.
	if th.id == th.process.id {
		th.process.stopTimers()
		th.process.alarm.stop()
		delete(t.processes, th.id)
	}
	if th.id == t.root.Pid {
		t.status = status
		t.ended = true
	}
}

func (t *Tracer) stopped(id int, status unix.WaitStatus) {
	const endOfCall = unix.SIGTRAP | 0x80
	th := t.thread(id)
	if th == nil {
		return
	}
	signal := status.StopSignal()
	switch event := int(status >> 16); {
	case event == unix.PTRACE_EVENT_SECCOMP:
		th.load()
		t.trap(th)
	case signal == endOfCall:
		th.endCall()
	case event == unix.PTRACE_EVENT_EXEC:
		t.replaced(th)
	case event == unix.PTRACE_EVENT_STOP && signal != unix.SIGTRAP:
		t.giveUp(stoppedItself)
		th.ptrace(unix.PTRACE_LISTEN, 0)
	case event == unix.PTRACE_EVENT_STOP:
		th.resume(0)
	case event != 0:
		// The new thread must count as busy from now, and not from its first stop.
		t.thread(th.message())
		th.resume(0)
	default:
		th.noteSignal(signal)
		th.resume(signal)
	}
}

// replaced follows an exec, in which the thread that made it takes the place of the process's first.
func (t *Tracer) replaced(th *thread) {
	if former := t.threads[th.message()]; former != nil && former != th {
		former.close()
	}
	th.stopWaiting()
	th.held = false
	th.process.stopTimers()
	th.process.vdso = 0
	th.load()
	t.giveClock(th)
	th.resume(0)
}

// trap deals with a call that the filter stopped.
func (t *Tracer) trap(th *thread) {
	repeated := th.repeating
	th.repeating = false
	if mark := th.message(); mark != 0 {
		t.refuseCall(th, uint64(mark-1))
		return
	}
	call := th.regs.Orig_rax
	if kind := waits[call]; kind != nil {
		t.beginWait(th, kind)
		return
	}
	switch call {
	case unix.SYS_CONNECT:
		t.connect(th, repeated)
	case unix.SYS_ACCEPT, unix.SYS_ACCEPT4:
		t.accept(th)
	case unix.SYS_LISTEN:
		t.listen(th, repeated)
	case unix.SYS_SENDTO, unix.SYS_SENDMSG, unix.SYS_SENDMMSG:
		t.send(th)
	case unix.SYS_SETSOCKOPT:
		t.setSocketTimeout(th)
	case unix.SYS_CLOCK_GETTIME, unix.SYS_GETTIMEOFDAY, unix.SYS_TIME:
		t.readClock(th)
	case unix.SYS_SCHED_GETAFFINITY:
		t.showCores(th)
	case unix.SYS_FCHMOD:
		t.changeMode(th)
	case unix.SYS_EXIT_GROUP:
		t.count(th.process)
		th.resume(0)
	default:
		timerCalls[call](t, th)
	}
}
