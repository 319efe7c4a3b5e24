package envelope_test

import (
	"errors"
	"net/http"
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

func offline(task envelope.Task) envelope.Task {
	task.Offline = true
	return task
}

func TestOfflineTasksFollowTheirDeadline(t *testing.T) {
	bubble(t, func(t *testing.T, b *bench) {
		_ = wantEnding(t, b.open(t), offline(queued("no deadline of its own", 6*time.Second)), "declined time")

		b.config.OfflineDeadline.Duration = time.Hour
		e := b.open(t)
		_ = wantEnding(t, e, offline(queued("in time", time.Hour-9*time.Second-1)), "accepted")
		_ = wantEnding(t, e, offline(queued("at the gate", time.Hour-9*time.Second)), "declined time")
		_ = wantEnding(t, e, queued("interactive", 6*time.Second), "declined time")
		_ = wantEnding(t, e, offline(queued("interactive", 6*time.Second)), "declined time")

		b.serve = func(int, *http.Request) (*http.Response, error) {
			time.Sleep(10 * time.Minute)
			return respond(200, goodBody)
		}
		slow := offline(task("slow"))
		_ = wantEnding(t, e, slow, "accepted")
		time.Sleep(30 * time.Minute)
		if err := wantEnding(t, e, slow, "accepted"); !errors.Is(err, envelope.ErrAlreadyReleased) {
			t.Errorf("a redelivery got %v", err)
		}
		_ = wantEnding(t, e, offline(queued("at the cutoff", 50*time.Minute+time.Second)), "unresolved time")
	})
}
