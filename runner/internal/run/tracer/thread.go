//go:build linux && amd64

package tracer

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// process is what the threads of one process share.
type process struct {
	id int
	// vdso is where its vDSO is mapped, or 0 if that is yet to be looked up.
	vdso uint64
	// used is the processor time that has been counted of it.
	used time.Duration
	// alarm is ITIMER_REAL, and timers are those of timer_create.
	alarm  *repeater
	timers map[uint64]*repeater
	// timerFiles are the timerfds that are set, by descriptor.
	timerFiles map[int]*repeater
	// lastAccepted numbers its latest connection among those of all processes, or is 0.
	lastAccepted int
}

// thread is one traced thread. Its methods need it stopped, and tell the tracer of any failure.
type thread struct {
	id      int
	tracer  *Tracer
	process *process
	// stat is its open /proc stat file.
	stat int
	// regs are as they were at the stop.
	regs unix.PtraceRegs
	// waiting is set during a timed wait, and broken to one that a signal broke off and the kernel will begin again.
	waiting, broken *wait
	// repeating is set while the thread goes back to make the call that it was stopped at.
	repeating bool
	// held is set while it is kept at an accept.
	held bool
	// isStream describes the socket of a connect that is being repeated.
	isStream bool
	// changed has the registers as the program set them, during a call whose arguments the tracer changed.
	changed *unix.PtraceRegs
	gone    bool
}

// thread gives the one with that ID, which may be new. It is nil if that has ended.
func (t *Tracer) thread(id int) *thread {
	if known := t.threads[id]; known != nil {
		return known
	}
	owner := t.processOf(id)
	if owner == nil {
		return nil
	}
	th := &thread{id: id, tracer: t, process: owner}
	var err error
	th.stat, err = unix.Open(fmt.Sprintf("/proc/%d/task/%d/stat", owner.id, id), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	th.check("reading /proc", err)
	t.threads[id] = th
	return th
}

func (t *Tracer) processOf(thread int) *process {
	for _, p := range t.processes {
		if unix.Tgkill(p.id, thread, 0) == nil {
			return p
		}
	}
	if errors.Is(unix.Tgkill(thread, thread, 0), unix.ESRCH) {
		return nil
	}
	t.processes[thread] = &process{id: thread}
	return t.processes[thread]
}

func (th *thread) close() {
	th.stopWaiting()
	_ = unix.Close(th.stat)
	delete(th.tracer.threads, th.id)
	th.gone = true
}

// check lets pass the error of a thread that has been killed, since its end is reported next.
func (th *thread) check(doing string, err error) {
	if err != nil && !errors.Is(err, unix.ESRCH) {
		th.tracer.giveUp("it could not be traced: %s: %w", doing, err)
	}
}

// state is the letter that ps shows.
func (th *thread) state() byte {
	// The name before it has at most 64 bytes.
	var line [96]byte
	n, err := unix.Pread(th.stat, line[:], 0)
	if err != nil {
		return 'X'
	}
	return line[bytes.LastIndexByte(line[:n], ')')+2]
}

func (th *thread) ptrace(request int, data uintptr) {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(th.id), 0, data, 0, 0)
	if errno != 0 {
		th.check("ptrace", errno)
	}
}

func (th *thread) load() { th.check("reading registers", unix.PtraceGetRegs(th.id, &th.regs)) }

func (th *thread) store(regs unix.PtraceRegs) {
	th.check("writing registers", unix.PtraceSetRegs(th.id, &regs))
}

func (th *thread) resume(signal unix.Signal) {
	th.tracer.latest = th
	th.ptrace(unix.PTRACE_CONT, uintptr(signal))
}

// argument gives the register that holds a system call's argument, from 0.
func argument(regs *unix.PtraceRegs, i int) *uint64 {
	return [...]*uint64{&regs.Rdi, &regs.Rsi, &regs.Rdx, &regs.R10, &regs.R8, &regs.R9}[i]
}

func (th *thread) arg(i int) uint64 { return *argument(&th.regs, i) }

// noCall, as a call's number, makes the kernel skip it.
const noCall = ^uint64(0)

// answer ends the call that the thread is stopped at, which the kernel then never makes.
func (th *thread) answer(result uint64) {
	regs := th.regs
	regs.Orig_rax = noCall
	regs.Rax = result
	th.store(regs)
	th.resume(0)
}

// change lets the call that the thread is stopped at go on with other arguments. It stops again at its end.
func (th *thread) change(regs unix.PtraceRegs) {
	th.changed = new(th.regs)
	th.store(regs)
	th.tracer.latest = th
	th.ptrace(unix.PTRACE_SYSCALL, 0)
}

// endCall gives the program back the registers that it set, which it expects a call to keep.
func (th *thread) endCall() {
	th.load()
	result := th.regs.Rax
	th.regs = *th.changed
	th.regs.Rax = result
	if th.waiting != nil {
		th.endWait()
	}
	if call := th.regs.Orig_rax; call == unix.SYS_ACCEPT || call == unix.SYS_ACCEPT4 {
		th.tracer.endAccept(th)
	}
	th.store(th.regs)
	th.resume(0)
}

func failure(errno unix.Errno) uint64 { return -uint64(errno) }

func (th *thread) read(address uint64, size int) []byte {
	data := make([]byte, size)
	_, err := unix.PtracePeekData(th.id, uintptr(address), data)
	th.check("reading memory", err)
	return data
}

func (th *thread) readWord(address uint64) uint64 {
	return binary.NativeEndian.Uint64(th.read(address, 8))
}

// write does nothing at address 0, which is how a caller declines a result.
func (th *thread) write(address uint64, data []byte) {
	if address != 0 {
		_, err := unix.PtracePokeData(th.id, uintptr(address), data)
		th.check("writing memory", err)
	}
}

func (th *thread) message() int {
	message, err := unix.PtraceGetEventMsg(th.id)
	th.check("ptrace", err)
	return int(message)
}

// await waits for this thread alone to stop.
func (th *thread) await(options int) (status unix.WaitStatus) {
	for !th.gone && th.tracer.trouble == nil {
		_, err := unix.Wait4(th.id, &status, unix.WALL|options, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || !status.Stopped() {
			th.tracer.exited(th, status)
		}
		break
	}
	return status
}

// inject has the thread make a call of the tracer's own. Its registers must be stored afterwards.
func (th *thread) inject(call uint64, args ...uint64) (result uint64, err error) {
	regs := th.regs
	regs.Orig_rax = noCall
	regs.Rip = th.gadget()
	regs.Rbx = call
	for i, arg := range args {
		*argument(&regs, i) = arg
	}
	// No handler may run meanwhile.
	onlyTrap := ^uint64(1 << (unix.SIGTRAP - 1))
	blocked := th.signalMask(unix.PTRACE_GETSIGMASK, 0)
	th.signalMask(unix.PTRACE_SETSIGMASK, onlyTrap)
	th.store(regs)
	for trapped := false; !trapped; {
		th.resume(0)
		status := th.await(0)
		if !status.Stopped() {
			return 0, unix.ESRCH
		}
		if status.StopSignal() == unix.SIGSTOP {
			th.tracer.giveUp(stoppedItself)
		}
		trapped = status.TrapCause() == 0
	}
	th.signalMask(unix.PTRACE_SETSIGMASK, blocked)
	if err := unix.PtraceGetRegs(th.id, &regs); err != nil {
		return 0, err
	}
	const mostErrors = 4095
	if errno := -regs.Rax; errno > 0 && errno <= mostErrors {
		return 0, unix.Errno(errno)
	}
	return regs.Rax, nil
}

func (th *thread) signalMask(request int, mask uint64) uint64 {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE,
		uintptr(request), uintptr(th.id), unsafe.Sizeof(mask), uintptr(unsafe.Pointer(&mask)), 0, 0)
	if errno != 0 {
		th.check("ptrace", errno)
	}
	return mask
}

// repeat sends the thread back to the call that it was stopped at, after an injection.
func (th *thread) repeat() {
	const instructionSize = 2
	regs := th.regs
	regs.Rip -= instructionSize
	regs.Rax = regs.Orig_rax
	regs.Orig_rax = noCall
	th.repeating = true
	th.store(regs)
	th.resume(0)
}

// proc reads one of the thread's files. It is empty if the thread has ended.
func (th *thread) proc(name string) string {
	data, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", th.id, name))
	return string(data)
}
