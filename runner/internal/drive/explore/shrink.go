package explore

import (
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/bedrock"
)

// shrinker makes a failing schedule as small as it can while the same check fails.
type shrinker struct {
	*boundaries
	// try plays a schedule. width of them may be tried at once.
	try   func(*Schedule) *finding
	width int
	// over reports that the time for shrinking is up.
	over func() bool
}

func (s *shrinker) shrink(f *finding) *finding {
	// Each pass carries on from where the last success was, since what came before has just failed.
	for skip, again := 0, false; !s.over(); {
		smaller, at := s.firstFailing(f, slices.Collect(s.simpler(f.Schedule)), skip)
		switch {
		case smaller != nil:
			f = smaller
			skip = at
			again = true
		case again:
			skip = 0
			again = false
		default:
			return s.withoutSeed(f)
		}
	}
	return f
}

func (s *shrinker) firstFailing(f *finding, candidates []*Schedule, skip int) (*finding, int) {
	for at := skip; at < len(candidates) && !s.over(); at += s.width {
		for i, found := range s.tryAll(candidates[at:min(at+s.width, len(candidates))]) {
			if found != nil && found.Check == f.Check {
				return found, at + i
			}
		}
	}
	return nil, 0
}

func (s *shrinker) tryAll(candidates []*Schedule) []*finding {
	found := make([]*finding, len(candidates))
	for start := 0; start < len(candidates); start += s.width {
		var group sync.WaitGroup
		for i := start; i < min(start+s.width, len(candidates)); i++ {
			group.Go(func() { found[i] = s.try(candidates[i]) })
		}
		group.Wait()
	}
	return found
}

// withoutSeed drops the seed of a failure that does not seem to depend on it.
func (s *shrinker) withoutSeed(f *finding) *finding {
	candidates := make([]*Schedule, 6)
	for seed := range candidates {
		candidates[seed] = f.Schedule.clone()
		candidates[seed].Seed = uint64(seed)
	}
	found := s.tryAll(candidates)
	if slices.ContainsFunc(found, func(other *finding) bool { return other == nil || other.Check != f.Check }) {
		return f
	}
	return found[0]
}

// simpler yields schedules that are each one step simpler, the largest steps first.
// No step undoes another, so shrinking ends.
func (s *shrinker) simpler(from *Schedule) iter.Seq[*Schedule] {
	return func(yield func(*Schedule) bool) {
		more := true
		offer := func(applies bool, change func(*Schedule)) {
			if applies && more {
				c := from.clone()
				change(c)
				c.tidy()
				more = len(c.Actions)+c.Healthy == 0 || yield(c)
			}
		}
		removals(from, offer)
		s.plainerActions(from, offer)
		s.plainerReplies(from, offer)
	}
}

type offering func(applies bool, change func(*Schedule))

func removals(from *Schedule, offer offering) {
	offer(from.Healthy > 0, func(c *Schedule) { c.Healthy = 0 })
	offer(len(from.Deferrals) > 1, func(c *Schedule) { c.Deferrals = nil })
	for i, a := range from.Actions {
		// This takes a task with all its deliveries, or every Stop.
		offer(from.intake(a.Task) == &from.Actions[i], func(c *Schedule) {
			c.Actions = slices.DeleteFunc(c.Actions, func(x action) bool { return x.Task == a.Task })
		})
	}
	for i := range from.Actions {
		offer(true, func(c *Schedule) { c.Actions = slices.Delete(c.Actions, i, i+1) })
	}
	offer(from.Steady && from.Healthy == 0, func(c *Schedule) { c.Steady = false })
	for i := range from.Deferrals {
		offer(true, func(c *Schedule) { c.Deferrals = slices.Delete(c.Deferrals, i, i+1) })
	}
	for i, r := range slices.Backward(from.Replies) {
		remove := func(c *Schedule) { c.Replies = slices.Delete(c.Replies, i, i+1) }
		offer(true, remove)
		// What was aimed at a later event stays on it if the next reply takes as much longer.
		offer(r.After > 0 && i+1 < len(from.Replies) && from.Replies[i+1].Task == r.Task, func(c *Schedule) {
			c.Replies[i+1].After += r.After
			remove(c)
		})
	}
	offer(from.Healthy > 2, func(c *Schedule) { c.Healthy /= 2 })
	offer(from.Healthy > 1, func(c *Schedule) { c.Healthy-- })
}

func (s *shrinker) plainerActions(from *Schedule, offer offering) {
	var before time.Duration
	for i, a := range from.Actions {
		offer(a.Count > 2, func(c *Schedule) { c.Actions[i].Count /= 2 })
		offer(a.Count > 1, func(c *Schedule) { c.Actions[i].Count-- })
		offer(a.Verb == submit && a.Input != s.input && from.intake(a.Task) == &from.Actions[i], func(c *Schedule) {
			c.Actions[i].Input = s.input
		})
		for _, gap := range rounder(a.At - before) {
			offer(true, func(c *Schedule) {
				for j := i; j < len(c.Actions); j++ {
					c.Actions[j].At += before + gap - a.At
				}
			})
		}
		offer(a.At > before && i+1 < len(from.Actions), func(c *Schedule) { c.Actions[i].At = before })
		for _, d := range rounder(a.Queued) {
			offer(true, func(c *Schedule) { c.Actions[i].Queued = d })
		}
		for _, d := range rounder(a.Check) {
			offer(true, func(c *Schedule) { c.Actions[i].Check = d })
		}
		before = a.At
	}
}

func (s *shrinker) plainerReplies(from *Schedule, offer offering) {
	const plainError = "ThrottlingException"
	for i, r := range from.Replies {
		isError := r.Kind != bedrock.KindOK
		offer(isError && r.Kind != plainError, func(c *Schedule) { c.Replies[i].Kind = plainError })
		offer(r.RetryAfter > 0, func(c *Schedule) { c.Replies[i].RetryAfter = 0 })
		offer(r.Output > 0 || r.StopReason != "" || r.Text != nil, func(c *Schedule) {
			c.Replies[i] = reply{Task: r.Task, Kind: r.Kind, After: r.After, Shape: r.Shape}
		})
		for _, d := range rounder(r.After) {
			offer(true, func(c *Schedule) { c.Replies[i].After = d })
		}
		offer(r.Shape != bedrock.Shape{}, func(c *Schedule) { c.Replies[i].Shape = bedrock.Shape{} })
		offer(r.Shape.FirstToken != nil, func(c *Schedule) { c.Replies[i].Shape.FirstToken = nil })
		offer(r.Shape.Pause > 0, func(c *Schedule) { c.Replies[i].Shape.Pause = 0 })
		offer(r.Shape.Headers != "", func(c *Schedule) { c.Replies[i].Shape.Headers = "" })
	}
}

// rounder lists durations with fewer digits than d, the plainest first.
func rounder(d time.Duration) (plainer []time.Duration) {
	for _, unit := range []time.Duration{1 << 62, time.Second, 100 * time.Millisecond, time.Millisecond} {
		if d%unit == 0 {
			break
		}
		plainer = append(plainer, d.Truncate(unit))
		if unit <= time.Second {
			plainer = append(plainer, d.Truncate(unit)+unit)
		}
	}
	return slices.Compact(plainer)
}
