package workload

import (
	"fmt"
	"time"

	"github.com/cutoff/cutoff/runner/internal/files/trace"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// The sizes are those of the process at its peak, garbage included. docs/load.md gives them.
const (
	maxBytes = 6e9
	// A task in flight is a goroutine deep inside the SDK.
	flyingBytes = 60_000
	// An answered task is kept until its deadline and linger have passed.
	keptBytes = 7_000
	// A real prompt is held as text, and again in each request's body.
	tokenBytes = 10
)

// Crowd is the tasks that a run holds at one time.
type Crowd struct {
	// Flying counts the tasks in flight, and Kept those that have been answered.
	Flying, Kept float64
	// Tokens is the size of the prompts in flight. The stand-in's have no bulk, and count for nothing.
	Tokens float64
}

func (c Crowd) bytes() float64 { return c.Flying*flyingBytes + c.Kept*keptBytes + c.Tokens*tokenBytes }

// Check refuses a crowd that would take too much memory.
func (c Crowd) Check() error {
	if c.bytes() <= maxBytes {
		return nil
	}
	held := text.Number(int64(c.Flying)) + " tasks in flight"
	switch largest := max(c.Flying*flyingBytes, c.Kept*keptBytes, c.Tokens*tokenBytes); largest {
	case c.Kept * keptBytes:
		held = text.Number(int64(c.Flying+c.Kept)) + " tasks within one deadline and linger"
	case c.Tokens * tokenBytes:
		held += ", with " + text.Number(int64(c.Tokens)) + " tokens of prompts,"
	}
	return fmt.Errorf("%s would take %s GB of memory, past the limit of %g GB",
		held, text.Number(c.bytes()/1e9), maxBytes/1e9)
}

// SideBySide is how many runs with such a crowd fit in memory together, and at least 1.
func (c Crowd) SideBySide() int { return max(int(maxBytes/max(c.bytes(), flyingBytes)), 1) }

// CrowdedError refuses a workload that has too many tasks at once.
type CrowdedError struct{ schema.Problem }

func (e *CrowdedError) Error() string { return e.String() }

// Crowd estimates the most that a run holds. padded says that prompts have their real bulk, as any
// subject but the stand-in needs.
func (p *Plan) Crowd(padded bool) Crowd {
	crowd := p.crowd()
	if !padded {
		crowd.Tokens = 0
	}
	return crowd
}

// Fit is [New] for a workload that is to be run here. One that memory cannot hold is a [CrowdedError].
func Fit(c *schema.Charter, rows *trace.Trace, padded bool) (*Plan, error) {
	p, err := New(c, rows)
	if err != nil {
		return nil, err
	}
	err = p.Crowd(padded).Check()
	if err == nil {
		return p, nil
	}
	field := "workload.rate"
	fix := "lower it"
	switch {
	case rows != nil:
		field = "workload.trace"
		fix = "lower its scale or repeat, or thin its rows"
	case len(c.Workload.Phases) > 0:
		field = "workload.phases"
		fix = "lower their rates and bursts"
	}
	return nil, &CrowdedError{c.ProblemAt(field, fmt.Sprintf("about %v: %s, and the quotas in proportion", err, fix))}
}

// estimateCrowd takes the busiest stretch that is as long as a task's life, wherever its arrivals come from.
func (p *Plan) estimateCrowd(c *schema.Charter) (crowd Crowd) {
	task := p.meanTask()
	deadline := c.Task.DeadlineOf(task.offline > 0)
	reply := p.replyTime(c, task)
	crowd.Flying, crowd.Tokens = p.busiest(seconds(min(life(c, reply), deadline.Seconds())), task)

	if slots := c.Allocation.Concurrency; slots != nil && c.Allocation.Queue > 0 {
		// A queue holds what has arrived beyond what the slots could serve, over a stretch of any length.
		perTask := float64(c.Task.Calls) * reply / float64(*slots)
		var waiting, tokens float64
		for window := deadline; window.Seconds() > reply; window /= 2 {
			tasks, prompts := p.busiest(window, task)
			waiting = max(waiting, tasks-window.Seconds()/perTask)
			tokens = max(tokens, prompts/max(tasks, 1))
		}
		// Those that wait and those that have just arrived are in part the same.
		waiting = min(waiting, float64(c.Allocation.Queue))
		crowd.Flying = max(crowd.Flying, waiting)
		crowd.Tokens = max(crowd.Tokens, waiting*tokens)
	}

	known, _ := p.busiest(c.Task.Deadline.Duration+c.Retry.Linger.Duration, task)
	if task.offline > 0 {
		longer, _ := p.busiest(deadline+c.Retry.Linger.Duration, task)
		known += task.offline * (longer - known)
	}
	crowd.Kept = max(known-crowd.Flying, 0)
	return crowd
}

func seconds(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
