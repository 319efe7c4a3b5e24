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

func startGroup(command *exec.Cmd, tag string) (release func(), err error) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Start(); err != nil {
		return nil, err
	}
	group := command.Process.Pid

	// Its own group keeps the terminal's Ctrl-C from reaching the reaper.
	reaper := exec.Command("/bin/sh", "-c", reaperScript, "cutoff-reaper", strconv.Itoa(group), tag)
	reaper.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	reaper.Env = []string{"PATH=/usr/bin:/bin"}
	lifeline, err := reaper.StdinPipe()
	if err == nil {
		err = reaper.Start()
	}
	if err != nil {
		_ = syscall.Kill(-group, syscall.SIGKILL)
		_ = command.Wait()
		return nil, err
	}
	release = sync.OnceFunc(func() {
		_ = lifeline.Close()
		_ = reaper.Wait() // kill fails if all have ended already
		_ = command.Process.Kill()
	})
	return release, nil
}
