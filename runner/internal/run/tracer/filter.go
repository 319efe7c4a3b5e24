//go:build linux && amd64

package tracer

import (
	"encoding/binary"
	"slices"

	"golang.org/x/sys/unix"
)

// absent are made to look so, as on an older kernel. Runtimes then use calls that the filter can see.
var absent = []uint64{unix.SYS_IO_URING_SETUP, unix.SYS_FUTEX_WAITV, unix.SYS_FUTEX_WAIT}

// ownCall, as its last argument, marks a setsockopt of the tracer's.
const ownCall = 0x6375746f

// program is classic BPF, whose jumps count the instructions to skip.
type program []unix.SockFilter

const (
	numberAt       = 0
	architectureAt = 4
)

func argumentAt(i int) uint32 { return uint32(16 + 8*i) }

func load(offset uint32) program {
	return program{{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: offset}}
}

func give(action uint32) program { return program{{Code: unix.BPF_RET, K: action}} }

func ifEqual(value uint32, then program) program {
	return append(program{{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: uint8(len(then))}}, then...)
}

func unlessEqual(value uint32, then program) program {
	return append(program{{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jt: uint8(len(then))}}, then...)
}

var (
	allow = give(unix.SECCOMP_RET_ALLOW)
	stop  = give(unix.SECCOMP_RET_TRACE)
)

// stopAs tells the tracer which unhandled call this is.
func stopAs(call uint64) program { return give(unix.SECCOMP_RET_TRACE | uint32(call+1)) }

// ifGiven acts on a call whose pointer is not null, in either of its halves.
func ifGiven(arg int, action program) program {
	low := argumentAt(arg)
	return slices.Concat(load(low), unlessEqual(0, action), load(low+4), unlessEqual(0, action), allow)
}

// filter stops only the calls that the tracer must see.
func filter(virtual bool) program {
	const x32 = 0x40000000
	foreign := stopAs(otherArchitecture)
	p := slices.Concat(load(architectureAt), unlessEqual(unix.AUDIT_ARCH_X86_64, foreign), load(numberAt))
	p = append(p, unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JGE, K: x32, Jf: 1})
	p = append(p, foreign...)
	on := func(call uint64, then program) { p = append(p, ifEqual(uint32(call), then)...) }

	for _, call := range absent {
		on(call, give(unix.SECCOMP_RET_ERRNO|uint32(unix.ENOSYS)))
	}
	on(unix.SYS_PTRACE, stopAs(unix.SYS_PTRACE))
	on(unix.SYS_CONNECT, stop)
	on(unix.SYS_SENDTO, ifGiven(4, stop))
	on(unix.SYS_SENDMSG, stop)
	on(unix.SYS_SENDMMSG, stop)
	if virtual {
		addClock(on)
	}
	return append(p, allow...)
}

func addClock(on func(uint64, program)) {
	for call, kind := range waits {
		on(call, kind.filter(call))
	}
	for call := range timerCalls {
		on(call, stop)
	}
	for _, call := range []uint64{
		unix.SYS_GETTIMEOFDAY, unix.SYS_TIME, unix.SYS_LISTEN, unix.SYS_SCHED_GETAFFINITY, unix.SYS_FCHMOD,
		unix.SYS_EXIT_GROUP, unix.SYS_ACCEPT, unix.SYS_ACCEPT4,
	} {
		on(call, stop)
	}
	on(unix.SYS_CLOCK_GETTIME, onWallClocks())
	on(unix.SYS_SETSOCKOPT, socketOptions())
	on(unix.SYS_IO_GETEVENTS, ifGiven(4, stopAs(unix.SYS_IO_GETEVENTS)))
	on(unix.SYS_IO_PGETEVENTS, ifGiven(4, stopAs(unix.SYS_IO_PGETEVENTS)))
	on(unix.SYS_RECVMMSG, ifGiven(4, stopAs(unix.SYS_RECVMMSG)))
}

func onWallClocks() program {
	p := load(argumentAt(0))
	for _, id := range slices.Concat(calendarClocks, steadyClocks) {
		p = append(p, ifEqual(uint32(id), stop)...)
	}
	return append(p, allow...)
}

// socketOptions stops a socket's timeouts, and ignores any option that would let TCP hold bytes
// back. It would hold them in real time, while every thread looks idle.
func socketOptions() program {
	ignore := give(unix.SECCOMP_RET_ERRNO)
	timeouts := load(argumentAt(2))
	for _, option := range []uint32{unix.SO_RCVTIMEO, unix.SO_SNDTIMEO, unix.SO_RCVTIMEO_NEW, unix.SO_SNDTIMEO_NEW} {
		timeouts = append(timeouts, ifEqual(option, stop)...)
	}
	delays := slices.Concat(load(argumentAt(2)), ifEqual(unix.TCP_NODELAY, ignore), ifEqual(unix.TCP_CORK, ignore))
	return slices.Concat(
		load(argumentAt(5)), ifEqual(ownCall, allow),
		load(argumentAt(1)),
		ifEqual(unix.SOL_SOCKET, append(timeouts, allow...)),
		ifEqual(unix.SOL_TCP, append(delays, allow...)),
		allow,
	)
}

// installFilter needs a program at its first instruction, whose stack is then free. Every descendant inherits it.
func (th *thread) installFilter() {
	const room = 8 << 10
	p := filter(th.tracer.options.Clock != nil)
	header := th.regs.Rsp - room
	instructions := header + 16
	data := words(uint64(len(p)), instructions)
	data, _ = binary.Append(data, binary.NativeEndian, p) // its size is fixed
	th.write(header, data)

	_, err := th.inject(unix.SYS_PRCTL, unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
	th.check("prctl", err)
	// Without that flag, some kernels slow every filtered program down.
	_, err = th.inject(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW, header)
	th.check("seccomp", err)
	th.startOver()
}

func words(values ...uint64) (data []byte) {
	for _, value := range values {
		data = binary.NativeEndian.AppendUint64(data, value)
	}
	return data
}
