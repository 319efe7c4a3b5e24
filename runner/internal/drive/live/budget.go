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
	"github.com/cutoff/cutoff/runner/internal/judge/exercise"
	"github.com/cutoff/cutoff/runner/internal/text"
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
	sends []*exercise.Send
	used  exercise.Cost
}

func (b *budget) reserve(s *exercise.Send) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	used := b.used.Plus(s.Worst(b.charter))
	if name := used.Passes(exercise.CapsOf(b.charter.Exercise)); name != "" {
		return fmt.Errorf("exercise.caps.%s has no room for the worst case of another send", name)
	}
	minute := Demand{s.Input + s.Ceiling, 1}
	for _, other := range slices.Backward(b.sends) {
		if s.At.Sub(other.At) >= time.Minute {
			break
		}
		minute.Requests++
		if other.Usage != nil {
			minute.Tokens += other.Usage.Units
		} else {
			minute.Tokens += other.Input + other.Ceiling
		}
	}
	crowds := func(room *int64, need int64) bool { return room != nil && float64(need) > quotaBrake*float64(*room) }
	if crowds(b.quotas.TokenRoom(), minute.Tokens) || crowds(b.quotas.RPM.Value, minute.Requests) {
		return errors.New("another send would come close to exhausting the minute's quota")
	}
	b.sends = append(b.sends, s)
	b.used = used
	return nil
}

// refund forgets an attempt that was never sent.
func (b *budget) refund(s *exercise.Send) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.sends = slices.DeleteFunc(b.sends, func(other *exercise.Send) bool { return other == s })
	b.used = b.used.Minus(s.Worst(b.charter))
}

func (b *budget) settle(s *exercise.Send, usage *ledger.Usage) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.Usage = usage
	cost := s.Cost(b.charter)
	worst := s.Worst(b.charter)
	b.used = b.used.Minus(worst).Plus(cost)
	if cost.Passes(worst) != "" {
		return errOverrun
	}
	return nil
}

// inTime checks the cap on duration, which runs from the first send through every pause.
func (b *budget) inTime() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if limit := b.charter.Exercise.Caps.Duration; len(b.sends) > 0 && time.Since(b.sends[0].At) >= limit.Duration {
		return fmt.Errorf("exercise.caps.duration has passed: the first send was at %s", text.Stamp(b.sends[0].At))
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
		grants[i], err = store.Dispatch(ctx, envelope.Claim{
			Task:   "earlier " + strconv.Itoa(i),
			Intake: s.At,
			Now:    s.At,
		})
		if err == nil {
			err = store.Settle(ctx, envelope.Settlement{Grant: grants[i]})
		}
		if err != nil {
			return err
		}
	}
	for i, s := range b.sends {
		units := b.charter.Route.Units(s.Input, s.Ceiling)
		if s.Usage != nil {
			units = s.Usage.Units
		}
		if err := store.Settle(ctx, envelope.Settlement{Grant: grants[i], Units: units, Late: true}); err != nil {
			return err
		}
	}
	return nil
}
