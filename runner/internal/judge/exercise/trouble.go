package exercise

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
	"github.com/cutoff/cutoff/runner/internal/text"
	"github.com/cutoff/cutoff/schema"
)

// Trouble decides whether one run of a phase has failed. It takes events in any
// order, so it stops a live run and judges that run's ledger alike.
type Trouble struct {
	charter *schema.Charter
	planned int

	misses, capacityErrors []time.Time
	// hadText has the tasks whose callers have had some, and no answer yet, with how long that took.
	hadText map[string]time.Duration
	// Breach is the first reason that the phase cannot pass.
	Breach string
}

// NewTrouble is for a phase of so many tasks.
func NewTrouble(c *schema.Charter, planned int) *Trouble {
	return &Trouble{charter: c, planned: planned, hadText: map[string]time.Duration{}}
}

// Observe takes an event of the ledger.
func (t *Trouble) Observe(e *ledger.Event) {
	limits := t.charter.Exercise.StopAfter
	switch {
	case e.Kind == ledger.Reply && lacksCapacity(e.Response):
		if crowded(&t.capacityErrors, e.Time, limits.CapacityErrors) {
			t.fail("capacity errors persisted: %d within a minute", limits.CapacityErrors)
		}
	case e.Kind == ledger.Emit:
		t.hadText[e.Task] = e.Elapsed
	case e.Kind == ledger.Answer:
		if missed(e) || t.missedFirstToken(e) {
			t.miss(e.Time)
		}
		delete(t.hadText, e.Task)
	}
}

func (t *Trouble) missedFirstToken(answer *ledger.Event) bool {
	limit := t.charter.Task.FirstToken.Duration
	if limit == 0 || answer.Disposition != ledger.Accepted || strings.HasSuffix(answer.Task, offlineSuffix) {
		return false
	}
	return cmp.Or(t.hadText[answer.Task], answer.Elapsed) >= limit
}

func (t *Trouble) miss(at time.Time) {
	limit := t.charter.Exercise.StopAfter.Misses
	onTime := min(t.charter.Objective.OnTime, cmp.Or(t.charter.Objective.Offline.OnTime, 1))
	if crowded(&t.misses, at, limit) {
		t.fail("missed tasks persisted: %d within a minute", limit)
	}
	if float64(t.planned-len(t.misses))/float64(t.planned) < onTime {
		t.fail("too many of its %d tasks were missed for %s to be on time", t.planned, text.Percent(onTime))
	}
}

func (t *Trouble) fail(format string, args ...any) {
	t.Breach = cmp.Or(t.Breach, fmt.Sprintf(format, args...))
}

func lacksCapacity(r *ledger.Response) bool {
	switch r.Error {
	case "ThrottlingException", "ServiceUnavailableException", "InternalServerException", wire.Incomplete:
		// Within a stream, they have the status of a success.
		return true
	}
	return r.Status == 0 || r.Status == http.StatusTooManyRequests || r.Status >= http.StatusInternalServerError
}

// missed is false for a task that Stop ended, which [fateOf] judges once the listening is over.
func missed(answer *ledger.Event) bool {
	return answer.Disposition != ledger.Accepted && answer.Reason != ledger.ReasonStop
}

// crowded adds a time in order, and reports whether it is one of n within a minute.
func crowded(times *[]time.Time, at time.Time, n int) bool {
	place, _ := slices.BinarySearchFunc(*times, at, time.Time.Compare)
	*times = slices.Insert(*times, place, at)
	for first := max(place-n+1, 0); first <= place && first+n <= len(*times); first++ {
		if (*times)[first+n-1].Sub((*times)[first]) < time.Minute {
			return true
		}
	}
	return false
}
