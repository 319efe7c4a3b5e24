//go:build linux && amd64

package tracer

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cutoff/cutoff/runner/internal/observe/agenda"
)

// Options describe one traced program. Their functions are called on the tracer's own thread.
type Options struct {
	// Files are its standard input, output and error.
	Files [3]uintptr
	// Refused is told of each connection or datagram that would have left this machine.
	Refused func(what string)
	// Untraceable is told of [ErrUntraceable], if there is no Clock.
	Untraceable func(error)
	// Clock, if set, gives the program a virtual clock, which moves only in [Tracer.Run].
	Clock *Clock
}

// Clock is what a virtual clock must know of the program's surroundings.
type Clock struct {
	// Heard reports whether the program has said something that the caller has yet to take.
	Heard func() bool
	// Awaited gives what the clock must stand still for.
	Awaited func() Awaited
	// Connecting is told of each connection to a server that is not traced. It may give an address
	// to connect to in its place, or an error if the clock cannot go on.
	Connecting func(Address) (*Address, error)
	// Interrupted is asked while the program is busy, and ends Run with any error that it gives.
	Interrupted func() error
}

// Awaited is something outside the program that takes real time. The zero value is nothing.
type Awaited struct {
	What string
	// Due is set if the program is known to wait for it, and so would in production.
	Due bool
}

// Tracer is a running program and all that it starts. None outlives the tracer's thread, however that ends.
type Tracer struct {
	// Done is closed once they have all ended, which follows the end of the first.
	Done chan struct{}

	options Options
	root    *os.Process
	// requests are done on the tracer's thread, the only one that may use ptrace.
	requests chan func()

	// The rest belongs to that thread.
	status    unix.WaitStatus
	ended     bool
	trouble   error
	threads   map[int]*thread
	processes map[int]*process
	page      *page
	timers    agenda.Agenda[*timer]
	network   network
	accepts   accepts
	pace      pace
	// marks counts the settings of timerfds.
	marks int64
	// latest is the thread that was let go last, and so the likeliest to be running.
	latest *thread
}

// ErrRefused is in the error for a system that does not let a program be traced.
var ErrRefused = errors.New("this system refuses to trace a program")

// Start runs command's Path, Args, Dir and Env. The caller must Kill the result.
func Start(command *exec.Cmd, options Options) (*Tracer, error) {
	t := &Tracer{
		Done:      make(chan struct{}),
		options:   options,
		requests:  make(chan func()),
		threads:   map[int]*thread{},
		processes: map[int]*process{},
	}
	started := make(chan error)
	go func() {
		// It is never unlocked, so the thread ends with this goroutine.
		runtime.LockOSThread()
		defer close(t.Done)
		defer t.release()
		err := t.launch(command)
		started <- err
		if err == nil {
			t.serve()
		}
	}()
	if err := <-started; err != nil {
		<-t.Done
		return nil, err
	}
	return t, nil
}

// Check says why programs cannot be traced here, or is nil. It tries once, with a shell that does nothing.
var Check = sync.OnceValue(func() error {
	clock := &Clock{
		Heard:       func() bool { return false },
		Awaited:     func() Awaited { return Awaited{} },
		Connecting:  func(Address) (*Address, error) { return nil, nil },
		Interrupted: func() error { return nil },
	}
	const closed = ^uintptr(0)
	options := Options{Files: [3]uintptr{closed, closed, closed}, Refused: func(string) {}, Clock: clock}
	t, err := Start(exec.Command("/bin/sh", "-c", "exec /bin/sh -c :"), options)
	if err != nil {
		return err
	}
	_, err = t.Run(time.Hour, true, Patience{Busy: time.Minute})
	t.Kill()
	if err == nil && !t.Succeeded() {
		err = fmt.Errorf("a traced shell ended with %s", t.Status())
	}
	if err != nil {
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return nil
})

// launch starts the program stopped at its first instruction, and lets it go under the tracer.
func (t *Tracer) launch(command *exec.Cmd) (err error) {
	if command.Err != nil {
		return command.Err
	}
	if t.options.Clock != nil {
		if err := t.openClock(); err != nil {
			return fmt.Errorf("%w: %w", ErrRefused, err)
		}
	}
	pid, err := syscall.ForkExec(command.Path, command.Args, &syscall.ProcAttr{
		Dir:   command.Dir,
		Env:   command.Environ(),
		Files: t.options.Files[:],
		// Its own group keeps the terminal's Ctrl-C from it.
		Sys: &syscall.SysProcAttr{Ptrace: true, Setpgid: true, Pdeathsig: unix.SIGKILL},
	})
	if errors.Is(err, unix.EPERM) || errors.Is(err, unix.ENOSYS) {
		return fmt.Errorf("%w: ptrace: %w", ErrRefused, err)
	}
	if err != nil {
		return &os.PathError{Op: "fork/exec", Path: command.Path, Err: err}
	}
	t.root, err = os.FindProcess(pid)
	if err != nil {
		return err
	}
	first := t.thread(pid)
	if err := t.seize(first); err != nil {
		_ = t.root.Kill()
		_, _ = unix.Wait4(pid, nil, unix.WALL, nil)
		return fmt.Errorf("%w: %w", ErrRefused, err)
	}
	return nil
}

func (t *Tracer) openClock() (err error) {
	t.page, err = newPage()
	if err != nil {
		return err
	}
	return t.pace.open()
}

const traceOptions = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK |
	unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESECCOMP | unix.PTRACE_O_TRACESYSGOOD | unix.PTRACE_O_EXITKILL

// seize attaches afresh, since only a seized thread can be interrupted. The program stays stopped in between.
func (t *Tracer) seize(first *thread) error {
	first.await(0)
	first.load()
	first.installFilter()
	t.giveClock(first)
	first.ptrace(unix.PTRACE_DETACH, uintptr(unix.SIGSTOP))
	first.await(unix.WUNTRACED)
	first.ptrace(unix.PTRACE_SEIZE, traceOptions)
	first.await(0)
	if t.trouble != nil {
		return t.trouble
	}
	if err := t.root.Signal(unix.SIGCONT); err != nil {
		return err
	}
	first.resume(0)
	return t.trouble
}

// serve returns when the program is to end.
func (t *Tracer) serve() {
	if t.options.Clock == nil {
		for !t.ended {
			t.attend(0)
		}
		return
	}
	for !t.ended {
		(<-t.requests)()
	}
}

// do runs f on the tracer's thread, unless that has ended.
func (t *Tracer) do(f func()) {
	done := make(chan struct{})
	request := func() {
		defer close(done)
		f()
	}
	select {
	case t.requests <- request:
		<-done
	case <-t.Done:
	}
}

// Kill ends the program and all that it started, and waits for them.
func (t *Tracer) Kill() {
	_ = t.root.Kill() // it may have ended
	t.do(func() { t.ended = true })
	<-t.Done
}

// release kills what is left, including any that were being started.
func (t *Tracer) release() {
	for pid := range t.processes {
		_ = unix.Kill(pid, unix.SIGKILL)
	}
	for {
		var status unix.WaitStatus
		id, err := unix.Wait4(-1, &status, onlyTraced, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			break
		}
		if err == nil && status.Stopped() {
			_ = unix.Kill(id, unix.SIGKILL)
		}
	}
	for _, th := range t.threads {
		th.close()
	}
	if t.root != nil {
		_ = t.root.Release()
	}
	if t.page != nil {
		t.page.close()
		t.pace.close()
	}
}

// Status says how the program ended. Call it after Done.
func (t *Tracer) Status() string {
	if t.status.Signaled() {
		return "signal: " + t.status.Signal().String()
	}
	return fmt.Sprintf("exit status %d", t.status.ExitStatus())
}

// Succeeded reports whether the program exited with 0. Call it after Done.
func (t *Tracer) Succeeded() bool { return t.status == 0 }

// giveUp notes the first reason that the virtual clock cannot be trusted from here on.
func (t *Tracer) giveUp(format string, args ...any) {
	if t.trouble == nil {
		t.trouble = fmt.Errorf(format, args...)
	}
}
