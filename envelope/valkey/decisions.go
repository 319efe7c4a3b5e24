package valkey

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cutoff/cutoff/envelope"
)

// retryPause separates tries to settle or to subscribe.
const retryPause = 100 * time.Millisecond

var refusals = map[string]error{
	"released":   envelope.ErrAlreadyReleased,
	"stop":       envelope.RefusedStop,
	"attempts":   envelope.RefusedAttempts,
	"time":       envelope.RefusedTime,
	"slots":      envelope.ErrSlotsTaken,
	"allocation": envelope.RefusedAllocation,
}

func (s *Store) refusal(reply string) error {
	if err := refusals[reply]; err != nil {
		return err
	}
	return s.explain(fmt.Errorf("unexpected reply %q", reply))
}

// Dispatch implements [envelope.Store]. Only spans of time go to the server, so
// the worker's clock need not agree with it. If the reply is lost, the attempt is
// not sent, and any reservation that was made stays held as unknown.
func (s *Store) Dispatch(ctx context.Context, claim envelope.Claim) (envelope.Grant, error) {
	age := max(claim.Now.Sub(claim.Intake), 0)
	if claim.Offline {
		// The scripts know one deadline. A later intake moves gate, cutoff and memory alike.
		age -= s.offlineExtra
	}
	reply, err := s.decide(ctx, dispatchScript, s.terms, taskField(claim.Task),
		pack(float64(claim.Call), micros(age), micros(claim.Until.Sub(claim.Now)), float64(claim.Units)))
	if err != nil {
		return envelope.Grant{}, err
	}
	var n [4]float64
	if !unpack(reply, n[:]) {
		return envelope.Grant{}, s.refusal(reply)
	}
	return envelope.Grant{
		ID:      uint64(n[0]),
		Task:    claim.Task,
		Attempt: int(n[1]),
		Sends:   int(n[2]),
		Units:   claim.Units,
		Epoch:   uint64(n[3]),
	}, nil
}

// Settle implements [envelope.Store]. Settling is safe to repeat, so after an
// error it goes on in the background for as long as the task is remembered.
func (s *Store) Settle(ctx context.Context, settlement envelope.Settlement) error {
	err := s.settle(ctx, settlement)
	if err != nil {
		s.spawn(func() {
			ctx, cancel := context.WithTimeout(s.lifetime, s.memory)
			defer cancel()
			for {
				err := s.settle(context.Background(), settlement)
				if err == nil || errors.Is(err, ErrNoAllocation) || errors.Is(err, ErrOtherLimits) || ctx.Err() != nil {
					return
				}
				pause(ctx, retryPause)
			}
		})
	}
	return err
}

func (s *Store) settle(ctx context.Context, settlement envelope.Settlement) error {
	var delay time.Duration
	if !settlement.NotBefore.IsZero() {
		delay = time.Until(settlement.NotBefore)
	}
	grant := settlement.Grant
	_, err := s.run(ctx, settleScript, s.terms, taskField(grant.Task), "h"+pack(float64(grant.ID)),
		pack(float64(settlement.Units), flag(settlement.Unknown), micros(delay)))
	return err
}

// Release implements [envelope.Store], with the server's clock in place of the worker's.
func (s *Store) Release(ctx context.Context, grant envelope.Grant, _ time.Time) error {
	reply, err := s.decide(ctx, releaseScript, s.terms, taskField(grant.Task), pack(float64(grant.Epoch)))
	if err != nil || reply == "" {
		return err
	}
	return s.refusal(reply)
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// taskField has a prefix that no other field of the hash begins with.
func taskField(id string) string { return "t:" + id }
