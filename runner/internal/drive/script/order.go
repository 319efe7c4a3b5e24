package script

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/run/isolate"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
	"github.com/cutoff/cutoff/runner/internal/verdict"
	"github.com/cutoff/cutoff/schema"
)

func (s *session) seed(a arguments) (err error) {
	if s.rig != nil {
		return errors.New("seed must come before the first task, and before any command or condition " +
			"that needs the subject")
	}
	s.options.Seed, err = strconv.ParseUint(a.words[0], 10, 64)
	if err != nil {
		return fmt.Errorf("want a whole number from 0, not %q", a.words[0])
	}
	isolate.Seed(s.options.Seed)
	return nil
}

func (s *session) deferStage(a arguments) error {
	task := a.words[0]
	stage := a.words[1]
	if !slices.Contains(rig.Stages, stage) {
		return unknown("stage", stage, rig.Stages)
	}
	if err := s.start(); err != nil {
		return err
	}
	if !s.rig.Defer(task, stage) {
		return s.cannot("defer needs the virtual clock, and a process runs on the real one")
	}
	if task != bedrock.AnyTask {
		s.deferred = append(s.deferred, deferredTask{task, s.line})
	}
	return nil
}

type deferredTask struct {
	id   string
	line int
}

// checkDeferred refuses a misspelt task, which would leave the order untested.
func (s *session) checkDeferred() {
	for _, task := range s.deferred {
		if err := s.checkTask(task.id); err != nil {
			s.add(verdict.Finding{Verdict: verdict.Invalid, Line: task.line, Message: err.Error()})
		}
	}
}

// Ordinary gives $INPUT, $IN_TIME and $GATE, for those who write scripts from a charter.
func Ordinary(c *schema.Charter) (input int64, inTime, gate time.Duration) {
	m := measure(c)
	return m.input, m.inTime, m.gate
}
