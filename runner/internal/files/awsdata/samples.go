package awsdata

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/files/calllog"
	"github.com/cutoff/cutoff/runner/internal/files/logs"
	"github.com/cutoff/cutoff/runner/internal/text"
)

const (
	maxSamples = 20_000_000
	maxTokens  = 100_000_000
	maxLatency = 24 * time.Hour
)

// Sample is one successful reply. Input counts cache writes, and is negative if unknown.
type Sample struct {
	Latency       time.Duration
	Input, Output int32
	// FirstToken is 0 if it is not known.
	FirstToken time.Duration
}

// Samples is what a latency model is fitted to.
type Samples struct {
	Kept []Sample
	// LeftOut counts the other records by cause.
	LeftOut map[string]int
	// Assumed is set if any sample is not a measurement of the route's model.
	Assumed bool
	Notes   Notes
}

func (s *Samples) leaveOut(cause string) {
	if s.LeftOut == nil {
		s.LeftOut = map[string]int{}
	}
	s.LeftOut[cause]++
}

func (s *Samples) keep(sample Sample) error {
	if len(s.Kept) == maxSamples {
		return fmt.Errorf("there are more than %d samples: use a shorter period", maxSamples)
	}
	s.Kept = append(s.Kept, sample)
	return nil
}

// tally lists the commonest keys with their counts.
func tally(counts map[string]int, spell func(string) string) string {
	keys := text.Ranked(counts)
	keys = keys[:min(len(keys), 8)]
	for i, key := range keys {
		keys[i] = fmt.Sprintf("%s (%d)", spell(key[:min(len(key), 100)]), counts[key])
	}
	return strings.Join(keys, ", ")
}

// AddRun adds the replies in a run's ledgers, late ones too, on the named
// route. Revision is the charter's, if there is one.
func (s *Samples) AddRun(run logs.Run, route, revision string) error {
	totals, err := ledger.Replay{Visit: func(h *ledger.History) error {
		for i, a := range h.Attempts {
			switch r := a.Response; {
			case a.Request.Route != route:
				s.leaveOut("another route")
			case r == nil:
				s.leaveOut(noReply)
			case r.Error != "":
				s.leaveOut(failure(calllog.IsTimeout(r.Error)))
			case r.Usage == nil || h.Sends[i].Took <= 0:
				s.leaveOut("no usage or no latency")
			default:
				if err := s.keep(Sample{
					h.Sends[i].Took,
					int32(min(r.Usage.Input+r.Usage.CacheWrite, maxTokens)),
					int32(min(r.Usage.Output, maxTokens)),
					r.FirstToken,
				}); err != nil {
					return err
				}
			}
		}
		return nil
	}}.Files(run.Ledgers...)
	if err != nil {
		return err
	}
	if run.Simulated && !s.Assumed {
		s.Assumed = true
		s.Notes.add("run %q was simulated, so the fit only repeats what its charter assumed", run.Name)
	}
	if slices.ContainsFunc(totals.Revisions, func(r string) bool { return revision != "" && r != revision }) {
		s.Notes.add("run %q was under revisions %q, and the charter's is %s: check that the model was the same",
			run.Name, totals.Revisions, revision)
	}
	return nil
}

// The causes that leave the slowest replies out.
const (
	noReply  = "no reply"
	timedOut = "a timeout"
	// outlasted is for a call that gave no reply, and took longer than any reply.
	outlasted = "no reply after a long wait"
)

// failure gives the cause of leaving out a call that failed.
func failure(isTimeout bool) string {
	if isTimeout {
		return timedOut
	}
	return "an error"
}
