package explore

import (
	"testing"
	"time"

	"github.com/cutoff/cutoff/schema"
)

func TestRealTimeFollowsTheBounds(t *testing.T) {
	var e Explorer
	e.Charter, e.Subject.App = &schema.Charter{}, &schema.Subject{}
	e.Charter.Task.Deadline.Duration = 15 * time.Second
	usual := e.RealTime()
	if usual < 4*e.Charter.Task.Deadline.Duration {
		t.Errorf("a family of four schedules takes %v", usual)
	}
	for name, change := range map[string]func(*Explorer){
		"schedules": func(e *Explorer) { e.Schedules = 1 },
		"time":      func(e *Explorer) { e.Time = time.Second },
	} {
		shorter := e
		if change(&shorter); shorter.RealTime() >= usual {
			t.Errorf("with %s it takes %v, against %v", name, shorter.RealTime(), usual)
		}
	}
}
