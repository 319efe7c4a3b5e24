//go:build linux && amd64

package tracer

import (
	"encoding/binary"
	"slices"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// maxDetours is how many untraced servers can be reached through another address.
const maxDetours = 24

// network is what the tracer has learnt of the program's sockets.
type network struct {
	// listeners are the traced ones.
	listeners []Address
	// detours are the addresses that have been put in the page.
	detours []string
}

// nameServices are the daemons that a C library asks before it reads /etc itself. They ask other hosts in turn.
var nameServices = []string{
	"/run/nscd/", "/var/run/nscd/", "/run/systemd/resolve/", "/run/systemd/userdb/", "/var/lib/sss/",
}

// destination reads where a call is going, and refuses the call if that may be off this machine.
func (t *Tracer) destination(th *thread, pointer, size uint64) (a Address, family uint16, allowed bool) {
	const dnsPort = 53
	if pointer == 0 {
		return a, 0, true
	}
	a, family = th.parseAddress(th.read(pointer, int(min(uint32(size), maxAddress))))
	isNameService := func(prefix string) bool { return strings.HasPrefix(a.Path, prefix) }
	switch ip := a.IP.Addr(); {
	case family == unix.AF_UNIX && slices.ContainsFunc(nameServices, isNameService):
		th.answer(failure(unix.ENOENT))
		return a, family, false
	case family == unix.AF_UNIX || family == unix.AF_NETLINK || family == unix.AF_UNSPEC:
		return a, family, true
	case a.isZero():
		t.options.Refused("an address that is neither IP nor Unix")
	case a.IP.Port() == dnsPort:
		// A resolver on loopback would pass the question on.
		t.options.Refused("a name server")
	case ip.IsLoopback() || ip.IsUnspecified():
		return a, family, true
	default:
		t.options.Refused(a.String())
	}
	th.answer(failure(unix.ENETUNREACH))
	return a, family, false
}

func (t *Tracer) send(th *thread) {
	const mostMessages, messageSize = 1024, 64
	// A message starts with its destination and the size of that.
	allows := func(message uint64) bool {
		_, _, allowed := t.destination(th, th.readWord(message), th.readWord(message+8))
		return allowed
	}
	allowed := true
	switch th.regs.Orig_rax {
	case unix.SYS_SENDTO:
		_, _, allowed = t.destination(th, th.arg(4), th.arg(5))
	case unix.SYS_SENDMSG:
		allowed = allows(th.arg(1))
	case unix.SYS_SENDMMSG:
		for i := range uint64(min(uint32(th.arg(2)), mostMessages)) {
			allowed = allowed && allows(th.arg(1)+i*messageSize)
		}
	}
	if allowed {
		th.resume(0)
	}
}

func (t *Tracer) connect(th *thread, repeated bool) {
	a, family, allowed := t.destination(th, th.arg(1), th.arg(2))
	switch {
	case !allowed:
	case t.page == nil || a.isZero():
		th.resume(0)
	case !repeated:
		th.isStream = th.sendAtOnce() || th.socketType() != unix.SOCK_DGRAM
		th.repeat()
	case th.isStream:
		t.reachServer(th, a, family)
	default:
		// What is sent to a log or a metrics agent is not waited on.
		th.resume(0)
	}
}

func (t *Tracer) reachServer(th *thread, a Address, family uint16) {
	if slices.ContainsFunc(t.network.listeners, a.Same) {
		th.resume(0)
		return
	}
	detour, err := t.options.Clock.Connecting(a)
	if err != nil {
		t.giveUp("%w", err)
		th.answer(failure(unix.ECONNREFUSED))
		return
	}
	if detour != nil {
		raw := detour.encode(family)
		regs := th.regs
		regs.Rsi = t.detourAt(raw)
		regs.Rdx = uint64(len(raw))
		th.change(regs)
		return
	}
	th.resume(0)
}

// detourAt keeps an address in the page for good, since the kernel reads it only once the thread goes on.
func (t *Tracer) detourAt(raw []byte) uint64 {
	i := slices.Index(t.network.detours, string(raw))
	if i < 0 {
		i = len(t.network.detours)
		if i == maxDetours {
			t.giveUp("it uses more than %d servers that are not traced", maxDetours)
			return 0
		}
		t.network.detours = append(t.network.detours, string(raw))
		copy(t.page.detours[i][:], raw)
	}
	return t.page.remote(unsafe.Pointer(&t.page.detours[i]))
}

// listen notes the server as a traced one. Its connections inherit what is set here.
func (t *Tracer) listen(th *thread, repeated bool) {
	if repeated {
		// The kernel retries a connection that did not fit in real time.
		const longestQueue = 1 << 16
		regs := th.regs
		regs.Rsi = longestQueue
		th.change(regs)
		return
	}
	th.sendAtOnce()
	a, _ := th.parseAddress(th.query(unix.SYS_GETSOCKNAME))
	t.network.listeners = append(t.network.listeners, a)
	th.repeat()
}

// Serves reports whether a traced process has listened at the address.
func (t *Tracer) Serves(a Address) (traced bool) {
	t.do(func() { traced = slices.ContainsFunc(t.network.listeners, a.Same) })
	return traced
}

// sendAtOnce sets TCP_NODELAY on the call's socket. It reports false for any but TCP.
func (th *thread) sendAtOnce() bool {
	p := th.tracer.page
	one := p.remote(unsafe.Pointer(&p.one))
	_, err := th.inject(unix.SYS_SETSOCKOPT, th.arg(0), unix.SOL_TCP, unix.TCP_NODELAY, one, 4, ownCall)
	return err == nil
}

// query injects a call on the call's socket, whose last two arguments take a result and its size.
func (th *thread) query(call uint64, args ...uint64) []byte {
	p := th.tracer.page
	p.addressSize = maxAddress
	result := []uint64{p.remote(unsafe.Pointer(&p.address)), p.remote(unsafe.Pointer(&p.addressSize))}
	if _, err := th.inject(call, slices.Concat([]uint64{th.arg(0)}, args, result)...); err != nil {
		return make([]byte, maxAddress)
	}
	return slices.Clone(p.address[:min(p.addressSize, maxAddress)])
}

func (th *thread) socketType() uint32 {
	return binary.NativeEndian.Uint32(th.query(unix.SYS_GETSOCKOPT, unix.SOL_SOCKET, unix.SO_TYPE))
}
