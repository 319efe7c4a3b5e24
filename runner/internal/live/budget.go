package live

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/ledger"
	"github.com/cutoff/cutoff/schema"
)

// quotaBrake is the share of a quota at which sending stops, if retries or long
// answers have taken the exercise that far beyond its plan.
const quotaBrake = 0.9

var errOverrun = errors.New("the service reported more usage than a send's worst case, so the caps cannot be relied on")

// budget holds every send of an exercise against its caps. It is safe for concurrent use.
type budget struct {
	charter *schema.Charter
	quotas  schema.Quotas

	mu sync.Mutex
	// sends are in order of time.
	sends []*send
	used  Cost
}

func (b *budget) reserve(s *send) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	used := b.used.plus(s.worst(b.charter))
	if name := used.passes(capsOf(b.charter.Exercise)); name != "" {
		return fmt.Errorf("exercise.caps.%s has no room for the worst case of another send", name)
	}
	minute := Demand{s.input + s.ceiling, 1}
	for _, other := range slices.Backward(b.sends) {
		if s.at.Sub(other.at) >= time.Minute {
			break
		}
		if minute.Requests++; other.usage != nil {
			minute.Tokens += other.usage.Units
		} else {
			minute.Tokens += other.input + other.ceiling
		}
	}
	crowds := func(room *int64, need int64) bool { return room != nil && float64(need) > quotaBrake*float64(*room) }
	if crowds(tokenRoom(b.quotas), minute.Tokens) || crowds(b.quotas.RPM.Value, minute.Requests) {
		return errors.New("another send would come close to exhausting the minute's quota")
	}
	b.sends, b.used = append(b.sends, s), used
	return nil
}

// refund forgets an attempt that was never sent.
func (b *budget) refund(s *send) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sends, b.used = slices.DeleteFunc(b.sends, func(other *send) bool { return other == s }), b.used.minus(s.worst(b.charter))
}

func (b *budget) settle(s *send, usage *ledger.Usage) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.usage = usage
	cost, worst := s.cost(b.charter), s.worst(b.charter)
	if b.used = b.used.minus(worst).plus(cost); cost.passes(worst) != "" {
		return errOverrun
	}
	return nil
}

// inTime checks the cap on duration, which runs from the first send through every pause.
func (b *budget) inTime() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if limit := b.charter.Exercise.Caps.Duration; len(b.sends) > 0 && time.Since(b.sends[0].at) >= limit.Duration {
		return fmt.Errorf("exercise.caps.duration has passed: the first send was at %s", stamp(b.sends[0].at))
	}
	return nil
}

// restore charges earlier sends to a new store, so that neither a phase nor a
// resumption refills the allocation.
func (b *budget) restore(ctx context.Context, store envelope.Store) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	// Each goes in at no cost, which no limit refuses, and is settled once all are in.
	grants := make([]envelope.Grant, len(b.sends))
	for i, s := range b.sends {
		var err error
		if grants[i], err = store.Dispatch(ctx, envelope.Claim{Task: "earlier " + strconv.Itoa(i), Intake: s.at, Now: s.at}); err == nil {
			err = store.Settle(ctx, envelope.Settlement{Grant: grants[i]})
		}
		if err != nil {
			return err
		}
	}
	for i, s := range b.sends {
		units := s.input + s.ceiling*b.charter.Route.Burndown
		if s.usage != nil {
			units = s.usage.Units
		}
		if err := store.Settle(ctx, envelope.Settlement{Grant: grants[i], Units: units, Late: true}); err != nil {
			return err
		}
	}
	return nil
}
