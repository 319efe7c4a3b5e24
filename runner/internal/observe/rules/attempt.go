package rules

import (
	"fmt"
	"time"

	"github.com/cutoff/cutoff/runner/internal/observe/wire"
)

// Attempt is what was seen of one send.
type Attempt struct {
	Call *Call
	// Number counts the task's attempts from 1, over all its calls.
	Number int
	// At is when it started.
	At      time.Duration
	Route   *Route
	Layer   string
	Request *wire.Request
	// Reply is nil unless the client got one, and RepliedAt is then when the attempt ended.
	Reply     *wire.Reply
	RepliedAt time.Duration
	// Late is set if the reply came after the wait for it had ended, and Missed if
	// it fell due after the client had hung up.
	Late, Missed bool
	// Units is the known usage, or else the reservation.
	Units int64
	Known bool
	// Awaited is set while the attempt holds a slot.
	Awaited bool

	until     time.Duration
	epoch     int
	delivery  int
	connected bool
	lapsed    bool
	text      textOfAttempt
}

// Succeeded reports whether the client got a whole reply.
func (a *Attempt) Succeeded() bool { return a.Reply != nil && a.Reply.Error == "" }

// Failed reports whether the client got an error.
func (a *Attempt) Failed() bool { return a.Reply != nil && a.Reply.Error != "" }

// FirstToken is when the client got the first text, if it got any. In a reply that came whole, that is its end.
func (a *Attempt) FirstToken() (at time.Duration, ok bool) {
	return a.text.came, a.text.hasCome
}

// overdue is how long after the end of its wait an attempt's reply came.
func (a *Attempt) overdue() time.Duration { return a.RepliedAt - a.until }

// flaw says why an attempt gave nothing to release.
func (a *Attempt) flaw() string {
	switch {
	case a.Reply == nil && a.text.hasCome:
		return "had not reached its end"
	case a.Reply == nil:
		return "got no reply"
	case a.Reply.Error == wire.Incomplete:
		return "ended early, with no stop event"
	case a.Reply.Error != "" && a.text.hasCome:
		return "got " + a.Reply.Error + " in mid-stream"
	case a.Reply.Error != "":
		return "got " + a.Reply.Error
	case a.Reply.BadContent:
		return "failed the content rule"
	}
	return fmt.Sprintf("ended with stop reason %s", a.Reply.StopReason)
}

// carries reports whether an attempt has as much text as another, but for the likes of a time or a counter.
func (a *Attempt) carries(other *Attempt) bool {
	const slack = 16
	if a.Route != other.Route {
		// Each model may have instructions of its own.
		return a.Request.MessageBytes+slack >= other.Request.MessageBytes
	}
	return a.textBytes()+slack >= other.textBytes()
}

func (a *Attempt) textBytes() int { return a.Request.MessageBytes + a.Request.SystemBytes }
