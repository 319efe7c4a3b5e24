//go:build linux && amd64

package tracer

import (
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// patch is amd64 code that takes the place of the vDSO's section headers, which no loader reads.
// It finds the [page] at 0x70000.
const patch = "" +
	// 0x00, the gadget: make the call whose number is in rbx, and stop.
	"\x48\x89\xd8" + // mov rax, rbx
	"\x0f\x05" + // syscall
	"\xcc" + // int3

	// 0x06, now: tick, and split the time of the clock that starts at r8 into rax and rdx.
	"\xb8\x64\x00\x00\x00" + // mov eax, 100
	"\xf0\x48\x0f\xc1\x04\x25\x00\x00\x07\x00" + // lock xadd [elapsed], rax
	"\x4c\x01\xc0" + // add rax, r8
	"\x31\xd2" + // xor edx, edx
	"\xb9\x00\xca\x9a\x3b" + // mov ecx, 1e9
	"\x48\xf7\xf1" + // div rcx
	"\xc3" + // ret

	// 0x23, clock_gettime.
	"\x89\xff" + // mov edi, edi
	"\x83\xff\x0b" + // cmp edi, 11
	"\x77\x1c" + // ja kernel
	"\x4c\x8b\x04\xfd\x08\x00\x07\x00" + // mov r8, [starts + 8*rdi]
	"\x4d\x85\xc0" + // test r8, r8
	"\x74\x0f" + // jz kernel
	"\xe8\xca\xff\xff\xff" + // call now
	"\x48\x89\x06" + // mov [rsi], rax
	"\x48\x89\x56\x08" + // mov [rsi+8], rdx
	"\x31\xc0" + // xor eax, eax
	"\xc3" + // ret
	"\xb8\xe4\x00\x00\x00" + // kernel: mov eax, SYS_clock_gettime
	"\x0f\x05" + // syscall
	"\xc3" + // ret

	// 0x4e, gettimeofday.
	"\x48\x85\xf6" + // test rsi, rsi
	"\x74\x07" + // jz time
	"\x48\xc7\x06\x00\x00\x00\x00" + // mov qword [rsi], 0
	"\x48\x85\xff" + // time: test rdi, rdi
	"\x74\x1f" + // jz done
	"\x4c\x8b\x04\x25\x08\x00\x07\x00" + // mov r8, [starts]
	"\xe8\x9a\xff\xff\xff" + // call now
	"\x48\x89\x07" + // mov [rdi], rax
	"\x89\xd0" + // mov eax, edx
	"\x31\xd2" + // xor edx, edx
	"\xb9\xe8\x03\x00\x00" + // mov ecx, 1000
	"\xf7\xf1" + // div ecx
	"\x48\x89\x47\x08" + // mov [rdi+8], rax
	"\x31\xc0" + // done: xor eax, eax
	"\xc3" + // ret

	// 0x81, time.
	"\x4c\x8b\x04\x25\x08\x00\x07\x00" + // mov r8, [starts]
	"\xe8\x78\xff\xff\xff" + // call now
	"\x48\x85\xff" + // test rdi, rdi
	"\x74\x03" + // jz done
	"\x48\x89\x07" + // mov [rdi], rax
	"\xc3" // done: ret

// replacements says where in the patch each function starts.
var replacements = map[string]uint64{"__vdso_clock_gettime": 0x23, "__vdso_gettimeofday": 0x4e, "__vdso_time": 0x81}

// layout gives offsets in the vDSO, which is the same in every process.
type layout struct {
	patch     uint64
	functions map[string]uint64
}

var vdsoLayout = sync.OnceValues(func() (*layout, error) {
	auxiliary, err := os.ReadFile("/proc/self/auxv")
	if err != nil {
		return nil, err
	}
	memory, err := os.Open("/proc/self/mem")
	if err != nil {
		return nil, err
	}
	defer func() { _ = memory.Close() }()
	image := io.NewSectionReader(memory, int64(vdsoAddress(auxiliary)), 1<<20)
	var header elf.Header64
	if err := binary.Read(image, binary.NativeEndian, &header); err != nil {
		return nil, err
	}
	file, err := elf.NewFile(image)
	if err != nil {
		return nil, err
	}
	symbols, err := file.DynamicSymbols()
	if err != nil {
		return nil, err
	}

	l := &layout{patch: header.Shoff, functions: map[string]uint64{}}
	for _, symbol := range symbols {
		if replacements[symbol.Name] != 0 {
			l.functions[symbol.Name] = symbol.Value - file.Progs[0].Vaddr
		}
	}
	if len(l.functions) < len(replacements) || int(header.Shnum*header.Shentsize) < len(patch) {
		return nil, errors.New("its layout is not known")
	}
	return l, nil
})

// vdsoAddress reads a process's auxiliary vector.
func vdsoAddress(auxiliary []byte) uint64 {
	const key, entrySize = 33, 16 // AT_SYSINFO_EHDR
	for ; len(auxiliary) >= entrySize; auxiliary = auxiliary[entrySize:] {
		if binary.NativeEndian.Uint64(auxiliary) == key {
			return binary.NativeEndian.Uint64(auxiliary[8:])
		}
	}
	return 0
}

// gadget gives the address of the patch, which it writes first if this process may lack it.
func (th *thread) gadget() uint64 {
	l, err := vdsoLayout()
	if err != nil {
		th.check("reading the vDSO", err)
		return 0
	}
	p := th.process
	if p.vdso == 0 {
		p.vdso = vdsoAddress([]byte(th.proc("auxv")))
		th.write(p.vdso+l.patch, []byte(patch))
	}
	return p.vdso + l.patch
}

// giveClock maps the page into a program at its first instruction, and has its vDSO read that.
func (t *Tracer) giveClock(th *thread) {
	if t.page == nil || t.trouble != nil {
		return
	}
	if code64 := uint64(0x33); th.regs.Cs != code64 && !th.gone {
		t.giveUp("it runs a 32-bit program, %w", ErrUntraceable)
		return
	}
	const room = 256
	path := th.regs.Rsp - room
	th.write(path, fmt.Appendf(nil, "/proc/%d/fd/%d\x00", os.Getpid(), t.page.file))
	file, err := th.inject(unix.SYS_OPEN, path, unix.O_RDWR)
	th.check("opening the clock", err)
	_, err = th.inject(unix.SYS_MMAP, pageAddress, pageSize,
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_FIXED_NOREPLACE, file, 0)
	th.check("mapping the clock", err)
	_, err = th.inject(unix.SYS_CLOSE, file)
	th.check("closing the clock", err)
	th.startOver()
	if t.trouble != nil {
		return
	}

	const jump, jumpSize = 0xe9, 5
	l, _ := vdsoLayout() // the injections have used it
	for name, start := range l.functions {
		distance := l.patch + replacements[name] - (start + jumpSize)
		th.write(th.process.vdso+start, binary.NativeEndian.AppendUint32([]byte{jump}, uint32(distance)))
	}
}

// startOver puts a program back at its first instruction, after an injection.
func (th *thread) startOver() {
	regs := th.regs
	regs.Rax = 0
	regs.Orig_rax = noCall
	th.store(regs)
}
