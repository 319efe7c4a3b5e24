package valkey_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/cutoff/cutoff/envelope"
	"github.com/cutoff/cutoff/envelope/valkey"
)

func TestOfflineTasksAreKeptForTheirDeadlineAlone(t *testing.T) {
	config := envelope.Config{Deadline: span(short), Calls: 1, Retry: envelope.Retry{MaxAttempts: 1}}
	f := newFleet(t, withOffline(config, long))
	w := f.join(patient)
	kept := w.grant(offline(claim("kept", 1)))
	w.spend(kept, 1)
	for i := range 300 {
		c := claim(strconv.Itoa(i), 0)
		if i%2 == 0 {
			c = offline(aged(c.Task, long-4*short))
		}
		w.spend(w.grant(c), 0)
	}
	eventually(t, "only the terms, the state, one task and its keeper are left", func() bool {
		_, err := f.operator.Balance(t.Context())
		is(t, err, nil)
		fields, _ := f.Do("HLEN", key).AsInt64()
		return fields == 4
	})
	w.release(kept, nil)
	w.refuse(offline(claim("kept", 1)), envelope.ErrAlreadyReleased)
}

func TestWorkersAgreeOnTheOfflineDeadline(t *testing.T) {
	plain, longer := units(100), withOffline(units(100), 9*long)
	for _, pair := range [][2]envelope.Config{{plain, longer}, {longer, plain}} {
		err := dial(t, newFleet(t, pair[0]).URL, patient).Open(t.Context(), pair[1], func(bool) {})
		is(t, err, valkey.ErrOtherLimits)
		if !strings.Contains(err.Error(), "task.offline.deadline is") {
			t.Errorf("the difference is not named: %v", err)
		}
	}
}
