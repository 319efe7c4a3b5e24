package live

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
)

// meter is one phase's store and ledger. As the store it reserves each send
// against the caps; as the ledger it settles what is on record, and watches for trouble.
type meter struct {
	envelope.Store
	*session
	route envelope.Route

	mu      sync.Mutex
	holds   map[ledger.AttemptID]hold
	trouble *exercise.Trouble
	// unheard counts the attempts on record that have no reply.
	unheard int
	// unwritable is set once the ledger has failed.
	unwritable atomic.Bool
}

// hold is a send whose usage is not known yet.
type hold struct {
	*exercise.Send
	// interrupted is closed once its task has been told of a Stop.
	interrupted <-chan struct{}
}

func (m *meter) Open(ctx context.Context, config envelope.Config, follow func(bool)) error {
	if err := m.Store.Open(ctx, config, follow); err != nil {
		return err
	}
	return m.budget.restore(ctx, m.Store)
}

func (m *meter) Dispatch(ctx context.Context, claim envelope.Claim) (envelope.Grant, error) {
	if m.running.Err() != nil {
		return envelope.Grant{}, envelope.RefusedStop
	}
	// The allocation goes first, since work that it declines must not trip a cap.
	grant, err := m.Store.Dispatch(ctx, claim)
	if err != nil {
		return grant, err
	}
	ceiling := int64(m.route.MaxTokens)
	if m.plan.options.Charter.Route.Format().Embeds() {
		ceiling = 0
	}
	s := &exercise.Send{At: claim.Now, Input: claim.Units - m.route.Units(0, ceiling), Ceiling: ceiling}
	if err := m.budget.reserve(s); err != nil {
		m.stop(err)
		return envelope.Grant{}, errors.Join(envelope.RefusedStop,
			m.Store.Settle(ctx, envelope.Settlement{Grant: grant}))
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.holds[ledger.AttemptID{Task: grant.Task, Attempt: grant.Attempt}] = hold{s, ctx.Done()}
	return grant, nil
}

func (m *meter) Settle(ctx context.Context, settlement envelope.Settlement) error {
	// Known usage has been through Append, so a hold that is left belongs to an attempt that was not sent.
	if !settlement.Unknown && m.running.Err() == nil {
		m.mu.Lock()
		id := ledger.AttemptID{Task: settlement.Grant.Task, Attempt: settlement.Grant.Attempt}
		if h, held := m.holds[id]; held {
			m.budget.refund(h.Send)
			delete(m.holds, id)
		}
		m.mu.Unlock()
	}
	return m.Store.Settle(ctx, settlement)
}

func (m *meter) Append(e ledger.Event) error {
	if err := m.ledger.Append(e); err != nil {
		m.unwritable.Store(true)
		m.stop(fmt.Errorf("the ledger cannot be written: %w", err))
		return err
	}
	h := m.observe(&e)
	if e.Kind != ledger.Dispatch {
		return nil
	}
	m.dispatched(e.Time)
	if m.permitted() != nil {
		// The authority ended during the write. Waiting for the Stop makes the guard take the attempt back.
		<-h.interrupted
	}
	return nil
}

func (m *meter) observe(e *ledger.Event) hold {
	m.mu.Lock()
	defer m.mu.Unlock()
	id := ledger.AttemptID{Task: e.Task, Attempt: e.Attempt}
	h := m.holds[id]
	switch e.Kind {
	case ledger.Dispatch:
		m.unheard++
	case ledger.Unsent:
		m.unheard--
	case ledger.Reply:
		m.unheard--
		if e.Response.Usage != nil {
			delete(m.holds, id)
			if err := m.budget.settle(h.Send, e.Response.Usage); err != nil {
				m.stop(err)
			}
		}
	}
	m.trouble.Observe(e)
	if m.trouble.Breach != "" {
		m.stop(errors.New(m.trouble.Breach))
	}
	return h
}

// awaited counts the replies that are worth listening for. None is, if it could not be recorded.
func (m *meter) awaited() int {
	if m.unwritable.Load() {
		return 0
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.unheard
}
