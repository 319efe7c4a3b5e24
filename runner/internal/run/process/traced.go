//go:build linux && amd64

package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"sync"

	"github.com/cutoff/cutoff/runner/internal/run/tracer"
)

func canTrace() error { return tracer.Check() }

func newHost(a *App) (host, error) {
	switch {
	case a.options.Virtual:
		return newVirtualHost(a)
	case a.options.Untraced, WhyRealTime(a.options.App) != "":
		return plainHost{}, nil
	}
	return offlineHost{app: a}, nil
}

func needsRealTime(cause error) *NeedsRealTime {
	untraced := errors.Is(cause, tracer.ErrUntraceable) || errors.Is(cause, tracer.ErrRefused)
	return &NeedsRealTime{Cause: cause.Error(), Untraced: untraced}
}

// offlineHost runs a program in real time, under a tracer that only keeps it off the network.
type offlineHost struct {
	plainHost
	app *App
}

func (h offlineHost) start(command *exec.Cmd, withInput bool) (*child, error) {
	pipe := func(reading bool) (io.ReadWriteCloser, *os.File, error) {
		readEnd, writeEnd, err := os.Pipe()
		if reading {
			return readEnd, writeEnd, err
		}
		return writeEnd, readEnd, err
	}
	c, _, err := startTraced(command, withInput, pipe, tracer.Options{
		Refused:     h.app.refuse,
		Untraceable: func(cause error) { h.app.options.Failed(needsRealTime(cause)) },
	})
	return c, err
}

// openPipe gives this process's end of a pipe, and the child's.
type openPipe func(reading bool) (own io.ReadWriteCloser, other *os.File, err error)

func startTraced(
	command *exec.Cmd, withInput bool, pipe openPipe, options tracer.Options,
) (_ *child, _ *tracer.Tracer, err error) {
	var own []io.ReadWriteCloser
	closeOwn := func() {
		for _, end := range own {
			_ = end.Close()
		}
	}
	for i := range options.Files {
		end, other, err := pipe(i > 0)
		if err != nil {
			closeOwn()
			return nil, nil, err
		}
		defer func() { _ = other.Close() }()
		own = append(own, end)
		options.Files[i] = other.Fd()
	}
	t, err := tracer.Start(command, options)
	if err != nil {
		closeOwn()
		return nil, nil, err
	}

	c := &child{stdin: own[0], done: make(chan struct{})}
	c.ended = func() *Ended { return &Ended{t.Status(), t.Succeeded()} }
	if !withInput {
		_ = own[0].Close()
	}
	c.kill = func() {
		t.Kill()
		closeOwn()
		<-c.done
	}
	// Every process that could write has ended once the tracer is done, so the output ends too.
	var output sync.WaitGroup
	output.Go(func() { _, _ = io.Copy(command.Stdout, own[1]) })
	output.Go(func() { _, _ = io.Copy(command.Stderr, own[2]) })
	go func() {
		output.Wait()
		<-t.Done
		close(c.done)
	}()
	return c, t, nil
}
