package script

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

func (s *session) set(a arguments) error {
	if s.rig != nil {
		return errors.New("set must come before the first task, and before any command or condition " +
			"that needs the subject")
	}
	for _, word := range a.words {
		if path, _, _ := strings.Cut(word, "="); path == "subject" ||
			strings.HasPrefix(path, "subject.") && !strings.HasPrefix(path, "subject.env") {
			return errors.New("a script cannot choose the subject: of its fields, only subject.env may be set")
		}
	}
	charter, err := s.charter.Set(a.words...)
	if err != nil {
		return err
	}
	s.charter = charter
	s.setVariables(s.ts.Setenv)
	return nil
}

// arrivals reads the tasks of a submit or a race, and starts the subject.
func (s *session) arrivals(a arguments) ([]rig.Arrival, error) {
	input := option(a, "input", parseCount(1, maxTokens))
	count := option(a, "count", parseCount(1, maxTasks))
	each := rig.Arrival{
		Input:   orElse(input, measure(s.charter).input),
		Queued:  orElse(option(a, "queued", parseDuration), 0),
		Check:   orElse(option(a, "check", parseDuration), 0),
		Offline: orElse(option(a, "offline", strconv.ParseBool), false),
	}
	if err := a.err(); err != nil {
		return nil, err
	}
	if int64(len(s.tasks))+int64(len(a.words))*orElse(count, 1) > maxTasks {
		return nil, fmt.Errorf("a script may submit at most %d tasks", maxTasks)
	}

	var arrivals []rig.Arrival
	for _, name := range a.words {
		if name == bedrock.AnyTask || name == "" || len(name) > 256 || strings.ContainsFunc(name, unicode.IsControl) {
			return nil, fmt.Errorf("%q cannot be a task's ID: want 1 to 256 bytes, no control characters, and not *",
				name)
		}
		for i := range orElse(count, 1) {
			each.ID = name
			if count != nil {
				each.ID += strconv.FormatInt(i+1, 10)
			}
			if first, known := s.inputs[each.ID]; known && input != nil && *input != first {
				return nil, fmt.Errorf("task %s was first submitted with input=%d, and a redelivery is the same task",
					each.ID, first)
			}
			arrivals = append(arrivals, each)
		}
	}

	if err := s.start(); err != nil {
		return nil, err
	}
	if each.Check > 0 && !s.rig.Can().Check {
		return nil, s.cannot("check= cannot slow the content check of a process or an HTTP handler")
	}
	if each.Queued > 0 && !s.rig.Can().Intake {
		return nil, s.cannot("queued= cannot be tested: the service is not told {deadlineMs}, " +
			"so its clock starts at the request")
	}
	err := s.carry(arrivals)
	if err != nil {
		return nil, err
	}
	s.lastWord = nil
	if s.inputs == nil {
		s.inputs = map[string]int64{}
	}
	for _, arrival := range arrivals {
		if _, known := s.inputs[arrival.ID]; !known {
			s.inputs[arrival.ID] = arrival.Input
			s.tasks = append(s.tasks, arrival.ID)
		}
	}
	return arrivals, nil
}

func (s *session) submit(a arguments) error {
	output := option(a, "output", parseCount(0, maxTokens))
	arrivals, err := s.arrivals(a)
	if err != nil {
		return err
	}
	for i := 0; output != nil && i < len(arrivals); i++ {
		s.rig.Bedrock.SetSize(arrivals[i].ID, bedrock.Size{Output: *output})
	}
	s.rig.Submit(arrivals...)
	s.markTurnedAway(arrivals)
	return nil
}

func (s *session) race(a arguments) error {
	arrivals, err := s.arrivals(a)
	if err != nil {
		return err
	}
	s.rig.Race(arrivals...)
	unsent := s.markTurnedAway(arrivals)
	heldBack := unsent > 0
	// A limiter that paces its sends may let none through at once.
	for i := 0; unsent == len(arrivals) && i < len(arrivals); i++ {
		s.rig.Await(arrivals[i].ID, true)
		unsent = s.markTurnedAway(arrivals)
	}
	s.marks.contended = heldBack && unsent < len(arrivals)
	return nil
}

// fill goes in waves, since slots may run out before units do, and since a
// subject may wrongly free units when it gives up on an attempt.
func (s *session) fill(a arguments) error {
	const mostWaves = 10
	for wave, submitted := 1, 0; wave <= mostWaves; wave++ {
		sent := 0
		for ; ; sent++ {
			submitted++
			a.words = []string{"fill" + strconv.Itoa(submitted)}
			arrivals, err := s.arrivals(a)
			if err != nil {
				return err
			}
			s.rig.Submit(arrivals...)
			if s.markTurnedAway(arrivals) > 0 && !s.marks.full {
				// A limiter that paces its sends has not turned the task away.
				s.rig.Await(arrivals[0].ID, true)
			}
			overdrawn := s.overdrawn()
			if overdrawn || submitted >= maxCrowd {
				s.marks.full = s.marks.full || overdrawn
				return nil
			}
			if s.markTurnedAway(arrivals) > 0 {
				break
			}
		}
		if sent == 0 || s.charter.Allocation.Units == nil || wave > 1 && s.marks.full {
			return nil
		}
		s.rig.AwaitAnswers()
	}
	return nil
}

// overdrawn waits out the tolerance if the answer depends on it.
func (s *session) overdrawn() (broken bool) {
	var undecided bool
	s.rig.Inspect(func(j *rules.Judge) { undecided = j.MayBeOverdrawn() })
	if undecided {
		s.rig.Advance(s.rig.Tolerance())
	}
	s.rig.Inspect(func(j *rules.Judge) { broken = j.Broken()[rules.Allocation] > 0 })
	return broken
}

// probe finds a subject whose books show more room than there is, however it came by the error.
func (s *session) probe(arguments) error {
	if err := s.start(); err != nil || s.charter.Allocation.Units == nil {
		return err
	}
	var free int64
	s.rig.Inspect(func(j *rules.Judge) { free = s.allocation(j)["free"] })
	// The excess forgives a little text that the subject adds and does not count.
	output := s.charter.Route.Units(0, s.ceiling())
	input := max(free-output+output/10+1, 1)
	if input > largestProbe {
		return nil
	}

	// Turning a probe away does not show that the allocation is full.
	defer func(full bool) { s.marks.full = full }(s.marks.full)
	s.probes++
	id := "probe" + strconv.Itoa(s.probes)
	for _, command := range [][]string{
		{"reply", id, "ValidationException", "times=any", "optional=true"},
		{"submit", id, "input=" + strconv.FormatInt(input, 10)},
	} {
		if err := s.dispatch(command[0], command[1:]); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) advance(a arguments) error {
	d, err := parseDuration(a.words[0])
	if err != nil {
		return err
	}
	if err := s.start(); err != nil {
		return err
	}
	if s.rig.Now()+d > maxDuration {
		return fmt.Errorf("a script may last at most %dh", maxDuration/time.Hour)
	}
	s.lastWord = nil
	s.rig.Advance(d)
	return nil
}

func (s *session) drain(arguments) error {
	if err := s.start(); err != nil {
		return err
	}
	s.lastWord = nil
	s.rig.Drain()
	return nil
}

func (s *session) awaitSent(a arguments) error { return s.await(a.words[0], true) }

func (s *session) awaitAnswered(a arguments) error { return s.await(a.words[0], false) }

func (s *session) await(id string, sent bool) error {
	if err := cmp.Or(s.checkTask(id), s.start()); err != nil {
		return err
	}
	s.lastWord = nil
	s.rig.Await(id, sent)
	return nil
}

func (s *session) restart(arguments) error {
	if err := s.start(); err != nil {
		return err
	}
	s.marks.atStop = nil
	s.lastWord = nil
	return s.startFailed(s.rig.Restart())
}

func (s *session) stop(arguments) error {
	if err := s.start(); err != nil {
		return err
	}
	if !s.rig.Can().Stop {
		return s.cannot("the subject cannot be stopped")
	}
	if s.marks.atStop != nil {
		return errors.New("the subject is stopped already")
	}
	s.lastWord = nil
	s.markStop()
	s.rig.Stop()
	return nil
}

func (s *session) resume(arguments) error {
	if s.marks.atStop == nil {
		return errors.New("the subject is not stopped")
	}
	if !s.rig.Can().Resume {
		return s.cannot("the subject cannot be resumed")
	}
	s.marks.atStop = nil
	s.lastWord = nil
	s.rig.Resume()
	return nil
}
