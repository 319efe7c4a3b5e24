package envelope_test

import (
	"testing"
	"time"

	"github.com/cutoff/cutoff/envelope"
)

func queued(id string, age time.Duration) envelope.Task {
	old := task(id)
	old.Intake = old.Intake.Add(-age)
	return old
}

func TestGateWithoutAllowance(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		b.config.Allowance.Duration = 0
		e := b.open(t)
		_ = wantEnding(t, e, queued("in time", 12*time.Second-1), "accepted")
		_ = wantEnding(t, e, queued("at the gate", 12*time.Second), "declined time")

		b.config.Validation.Duration, b.config.Margin.Duration = 0, 0
		e = b.open(t)
		_ = wantEnding(t, e, queued("in time", 15*time.Second-1), "accepted")
		_ = wantEnding(t, e, queued("at the cutoff", 15*time.Second), "declined time")
	})
}
