package script

import (
	"cmp"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/runner/internal/judge/workload"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/run/rig"
)

// carried is no less than what a script has in flight. Answers are taken off only
// when it nears the limit, so that a long script does not count its tasks at every line.
type carried struct {
	workload.Crowd
	// queuedUntil is when the last delivery starts. Until then the judge has not seen them all.
	queuedUntil time.Duration
}

// carry refuses arrivals that memory could not hold beside those in flight.
func (s *session) carry(arrivals []rig.Arrival) error {
	crowd := s.with(s.carried.Crowd, arrivals)
	if crowd.Check() != nil && s.rig.Now() >= s.carried.queuedUntil {
		crowd = s.with(s.unanswered(), arrivals)
	}
	if err := crowd.Check(); err != nil {
		return fmt.Errorf("%w: submit fewer or smaller tasks, or drain between them", err)
	}
	s.carried = carried{crowd, max(s.carried.queuedUntil, s.rig.Now()+arrivals[0].Queued)}
	return nil
}

func (s *session) with(crowd workload.Crowd, arrivals []rig.Arrival) workload.Crowd {
	for _, a := range arrivals {
		// A redelivery keeps its first size.
		s.count(&crowd, 1, cmp.Or(s.inputs[a.ID], a.Input))
	}
	return crowd
}

func (s *session) unanswered() (crowd workload.Crowd) {
	s.rig.Inspect(func(j *rules.Judge) {
		for id, input := range s.inputs {
			if t := j.Task(id); t != nil {
				s.count(&crowd, t.Waiting, input)
			}
		}
	})
	return crowd
}

func (s *session) count(crowd *workload.Crowd, deliveries int, input int64) {
	crowd.Flying += float64(deliveries)
	if !s.options.Subject.StandsIn() {
		crowd.Tokens += float64(deliveries) * float64(input)
	}
}
