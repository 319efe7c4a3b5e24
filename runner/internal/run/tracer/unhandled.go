//go:build linux && amd64

package tracer

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrUntraceable is in the error for a program that cannot work under the tracer, even in real time.
var ErrUntraceable = errors.New("which needs it untraced, so its connections are not checked")

// otherArchitecture stands for any call by another convention than amd64's.
const otherArchitecture = 1000

var (
	untraceable = map[uint64]string{unix.SYS_PTRACE: "ptrace", otherArchitecture: "32-bit system calls"}
	// unhandled names the calls after which only real time is right.
	unhandled = map[uint64]string{
		unix.SYS_IO_GETEVENTS:  "io_getevents",
		unix.SYS_IO_PGETEVENTS: "io_pgetevents",
		unix.SYS_RECVMMSG:      "recvmmsg with a timeout",
	}
)

func (t *Tracer) refuseCall(th *thread, call uint64) {
	switch name := untraceable[call]; {
	case name == "":
		t.giveUp("it uses %s, which the virtual clock does not handle", unhandled[call])
	case t.page == nil:
		t.options.Untraceable(fmt.Errorf("it uses %s, %w", name, ErrUntraceable))
	default:
		t.giveUp("it uses %s, %w", name, ErrUntraceable)
	}
	th.answer(failure(unix.ENOSYS))
}

// setSocketTimeout lets pass only a timeout of zero, which means none.
func (t *Tracer) setSocketTimeout(th *thread) {
	if timeout, _ := th.readTime(th.arg(3), timeval); timeout != 0 {
		t.giveUp("it uses SO_RCVTIMEO or SO_SNDTIMEO, which the virtual clock does not handle")
	}
	th.resume(0)
}

// changeMode notices a heartbeat that is kept in a nameless file's change time, which stays real.
func (t *Tracer) changeMode(th *thread) {
	path, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", th.id, int32(th.arg(0))))
	if strings.HasSuffix(path, " (deleted)") {
		t.giveUp("it keeps time by a file's change time, as gunicorn did before version 21")
	}
	th.resume(0)
}
