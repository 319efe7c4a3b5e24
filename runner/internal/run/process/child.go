package process

import (
	"context"
	"crypto/rand"
	"io"
	"net"
	"os/exec"
	"strings"
	"time"

	"github.com/cutoff/cutoff/runner/internal/run/clock"
)

// child is a running program and all that it starts.
type child struct {
	// stdin is nil unless it was asked for.
	stdin io.Writer
	// done is closed when the program has ended and its output has been read.
	done chan struct{}
	// ended says how it did, once it has.
	ended func() *Ended
	// kill ends them all, and waits for the program.
	kill func()
}

// host is how a program is started and reached, which depends on its clock.
type host interface {
	listen(address string) (net.Listener, error)
	dial(ctx context.Context, address string) (net.Conn, error)
	// start runs command, whose Env, Stdout and Stderr must be set. The caller must kill the result.
	start(command *exec.Cmd, withInput bool) (*child, error)
	spent() clock.Spent
	close()
}

// plainHost runs a program in real time, with no tracer.
type plainHost struct{}

func (plainHost) listen(address string) (net.Listener, error) { return Listen(address) }

func (plainHost) dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

func (plainHost) spent() clock.Spent { return clock.Spent{} }

func (plainHost) close() {}

func (plainHost) start(command *exec.Cmd, withInput bool) (c *child, err error) {
	c = &child{done: make(chan struct{})}
	c.ended = func() *Ended { return &Ended{command.ProcessState.String(), command.ProcessState.Success()} }
	if withInput {
		c.stdin, err = command.StdinPipe()
		if err != nil {
			return nil, err
		}
	}
	// It finds the descendants that leave the program's group.
	tag := "CUTOFF_RUN_" + rand.Text() + "=1"
	command.Env = append(command.Env, tag)
	// A descendant may keep the output open after the program has ended.
	command.WaitDelay = 200 * time.Millisecond
	release, err := startGroup(command, tag)
	if err != nil {
		return nil, err
	}
	c.kill = func() {
		release()
		<-c.done
	}
	go func() {
		_ = command.Wait() // ended has the result
		close(c.done)
	}()
	return c, nil
}

// commandOf is a shell command line if words has one element, and otherwise the
// words themselves, with $NAME replaced for the given variables only.
func commandOf(words []string, variables map[string]string) *exec.Cmd {
	if len(words) == 1 {
		return shell(words[0])
	}
	var pairs []string
	for name, value := range variables {
		pairs = append(pairs, "${"+name+"}", value, "$"+name, value)
	}
	replacer := strings.NewReplacer(pairs...)
	args := make([]string, len(words)-1)
	for i, word := range words[1:] {
		args[i] = replacer.Replace(word)
	}
	return exec.Command(words[0], args...)
}
