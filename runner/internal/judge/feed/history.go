package feed

import (
	"slices"

	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/observe/rules"
	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// History judges one task of a real service, of which there is only the envelope's ledger.
// h must have its entries. Times are from its intake.
//
// One task's events cannot show the allocation, Stop or accounting rule broken, and of the binding
// they show only the ceiling. The machine's own delay in waking a caller at the cutoff is not held against the task.
func History(h *ledger.History, terms rules.Terms, offline bool) (*rules.Task, []rules.Violation) {
	terms.Units = nil
	terms.Concurrency = nil
	// An Abandon says exactly when a wait ended.
	terms.AttemptTimeout = 0
	terms.IdleTimeout = 0

	w := &witness{judge: rules.New(terms, nil), terms: &terms, history: h}
	w.judge.Observe(&wire.Event{Kind: wire.Intake, Task: h.ID, Offline: offline})
	w.task = w.judge.Task(h.ID)
	for i := range h.Entries {
		w.tell(&h.Entries[i].Event)
	}
	return w.task, w.judge.Violations()
}

// witness tells a ledger's events as the wire would have shown them.
type witness struct {
	judge      *rules.Judge
	terms      *rules.Terms
	history    *ledger.History
	task       *rules.Task
	deliveries int
}

func (w *witness) tell(e *ledger.Event) {
	h := w.history
	// An attempt that was not sent after all is not among the history's.
	index := slices.IndexFunc(h.Attempts, func(a ledger.Attempt) bool { return a.Number == e.Attempt })
	seen := wire.Event{At: e.Elapsed, Task: h.ID, Number: index + 1}
	if w.task.Waiting > 0 && e.Kind != ledger.Release {
		seen.At = min(seen.At, w.task.Cutoff)
	}

	switch {
	case e.Kind == ledger.Start:
		w.deliveries++
		seen.Kind = wire.Deliver
		seen.Number = w.deliveries
	case e.Kind == ledger.Dispatch && index >= 0:
		seen.Kind = wire.Sent
		seen.Request = w.request(h.Attempts[index])
		w.judge.Claim(h.ID, seen.Number, rules.Claim{Worker: e.Layer == ledger.LayerWorker})
	case e.Kind == ledger.Emit && index >= 0:
		seen.Kind = wire.Token
		w.judge.Observe(&seen)
		seen.Kind = wire.Shown
	case e.Kind == ledger.Abandon:
		seen.Kind = wire.HangUp
	case e.Kind == ledger.Reply && index >= 0:
		seen.Kind = wire.Replied
		seen.Reply = replyTo(h.Attempts[index])
	case e.Kind == ledger.Release && h.Released:
		seen.Kind = wire.Answered
		seen.Number = w.deliveries
		seen.Answer = &wire.Answer{Released: true}
	case e.Kind == ledger.Answer && e.Disposition != ledger.Accepted:
		if e.Reason == ledger.ReasonStop {
			w.judge.Observe(&wire.Event{At: seen.At, Kind: wire.Stopping})
		}
		seen.Kind = wire.Answered
		seen.Number = w.deliveries
		seen.Answer = &wire.Answer{Reason: string(e.Reason)}
	default:
		return
	}
	w.judge.Observe(&seen)
}

func (w *witness) request(a ledger.Attempt) *wire.Request {
	route := w.terms.Route(a.Request.Route)
	return &wire.Request{
		Route:      route.Name,
		Region:     route.Region,
		Model:      route.Model,
		Tier:       route.Tier,
		Caching:    route.Caching,
		MaxTokens:  int64(a.Request.MaxTokens),
		Input:      a.Request.InputTokens,
		Invocation: a.Number,
		Body:       a.Call,
	}
}

func replyTo(a ledger.Attempt) *wire.Reply {
	r := a.Response
	reply := &wire.Reply{
		Status:     r.Status,
		Error:      r.Error,
		RetryAfter: r.RetryAfter,
		StopReason: r.StopReason,
		FirstToken: r.FirstToken,
		LongestGap: r.LongestGap,
		BadContent: a.Rejection == ledger.ReasonContent,
	}
	if r.Error == "" {
		reply.Usage = Usage(r.Usage)
	}
	return reply
}
