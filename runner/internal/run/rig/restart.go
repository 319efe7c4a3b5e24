package rig

import (
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/run/subject"
)

// Restart sees the subject's work through, closes it, and starts another that remembers nothing.
func (r *Rig) Restart() error {
	r.Drain()
	r.watch()
	if r.Aborted() {
		return nil
	}
	r.collectAccount()
	r.closeSubject()
	r.mu.Lock()
	r.restarts++
	r.observeLocked(&wire.Event{Kind: wire.Restart})
	r.mu.Unlock()
	return r.startSubject()
}

func (r *Rig) startSubject() error {
	start := r.startInProcess
	if r.options.Subject.IsProcess() {
		start = r.startProcess
	}
	r.subject = subject.Subject{}
	err := start()
	if err != nil {
		r.cancel()
	}
	return err
}

func (r *Rig) closeSubject() {
	switch {
	case r.subject.Close == nil:
	case r.options.Subject.IsProcess():
		r.subject.Close()
	default:
		r.call("Close", time.Minute, r.subject.Close)
	}
}
