//go:build unix

package process

import (
	"os/exec"
	"strconv"
	"sync"
	"syscall"
)

func shell(line string) *exec.Cmd { return exec.Command("/bin/sh", "-c", line) }

// reaperScript waits for its input to close, which happens however this process
// ends, even by SIGKILL. It then kills the group and, where /proc shows them,
// the descendants that have left it.
const reaperScript = `read -r _
kill -s KILL -- "-$1"
for file in $(grep -lsF -- "$2" /proc/[0-9]*/environ); do
	pid=${file#/proc/}
	kill -s KILL "${pid%/environ}"
done`

func (p *child) start() error {
	p.command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := p.command.Start(); err != nil {
		return err
	}
	group := p.command.Process.Pid

	// Its own group keeps the terminal's Ctrl-C from reaching the reaper.
	reaper := exec.Command("/bin/sh", "-c", reaperScript, "cutoff-reaper", strconv.Itoa(group), p.tag)
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	reaper.Env = []string{"PATH=/usr/bin:/bin"}
	lifeline, err := reaper.StdinPipe()
	if err == nil {
		err = reaper.Start()
	}
	if err != nil {
		_ = syscall.Kill(-group, syscall.SIGKILL)
		_ = p.command.Wait()
		return err
	}
	p.release = sync.OnceFunc(func() {
		_ = lifeline.Close()
		_ = reaper.Wait() // kill fails if all have ended already
		_ = p.command.Process.Kill()
	})
	return nil
}
