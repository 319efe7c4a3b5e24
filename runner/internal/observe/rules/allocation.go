package rules

import (
	"fmt"
	"slices"
	"time"
)

// Balance is the state of the local allocation, as the wire implies it.
type Balance struct {
	// Reserved is held for attempts being waited for, Unknown for those whose
	// usage never came, and Spent is known usage.
	Reserved, Unknown, Spent int64
	// Awaited counts the slots in use.
	Awaited int
}

// Used is all that counts against the units.
func (b Balance) Used() int64 { return b.Reserved + b.Unknown + b.Spent }

type allocation struct {
	Balance
	// attempts holds those being waited for.
	attempts map[*Attempt]struct{}
	// excusable are overdrafts that the tolerance may yet excuse.
	excusable []*overdraft
	// lapses has the end of each window that is still running, in order.
	lapses []time.Duration
}

type overdraft struct {
	units int64
	slots int
}

// Balance gives the allocation at the judge's present time.
func (j *Judge) Balance() Balance { return j.allocation.Balance }

// count adds an attempt to the balance, or takes it out if sign is -1.
func (p *allocation) count(a *Attempt, sign int64) {
	switch {
	case a.Awaited:
		p.Reserved += sign * a.Units
		p.Awaited += int(sign)
	case a.lapsed:
	case a.Known:
		p.Spent += sign * a.Units
	default:
		p.Unknown += sign * a.Units
	}
}

func (j *Judge) reserve(t *Task, a *Attempt) {
	terms := &j.terms
	p := &j.allocation
	r := a.Request
	// A subject can reserve only for what it can see. The reply's usage then tells it the rest.
	input := max(r.Input-r.Unforeseen, 0)
	a.Units = a.Route.Units(input, r.MaxTokens)

	var over overdraft
	var detail string
	if terms.Concurrency != nil && p.Awaited >= *terms.Concurrency {
		over.slots = p.Awaited + 1 - *terms.Concurrency
		detail = fmt.Sprintf("send %d found all %d slots taken", a.Number, *terms.Concurrency)
	}
	if terms.Units != nil && p.Used()+a.Units > *terms.Units {
		over.units = p.Used() + a.Units - *terms.Units
		detail = fmt.Sprintf("send %d reserves %d units, but %d are free: %d less %d reserved, %d unknown and %d spent",
			a.Number, a.Units, *terms.Units-p.Used(), *terms.Units, p.Reserved, p.Unknown, p.Spent)
	}
	if detail != "" {
		j.overdraw(t, over, detail)
	}

	a.Awaited = true
	p.count(a, 1)
	p.attempts[a] = struct{}{}
	j.timers.Push(a.until, 0, 0, func() { j.endWait(a) })
	if terms.Window > 0 {
		p.lapses = append(p.lapses, a.At+terms.Window)
		j.timers.Push(a.At+terms.Window, 0, 0, func() {
			p.lapses = p.lapses[1:]
			j.lapse(func() { a.lapsed = true }, a)
		})
	}
}

// overdraw reports an overdraft unless the tolerance excuses it. In real time, a
// subject's timers run a little ahead of what the wire shows.
func (j *Judge) overdraw(t *Task, over overdraft, detail string) {
	if j.terms.Tolerance == 0 || over.units > 0 && j.terms.Window == 0 {
		j.breach(Allocation, t, 0, "%s", detail)
		return
	}
	// A slot may have been given up at any moment, but units come back only as windows end.
	early := j.terms.Tolerance
	if over.units > 0 && len(j.allocation.lapses) > 0 {
		early = max(early, j.allocation.lapses[0]-j.now)
	}
	j.allocation.excusable = append(j.allocation.excusable, &over)
	j.timers.Push(j.now+j.terms.Tolerance, 1, 0, func() {
		j.allocation.excusable = slices.DeleteFunc(j.allocation.excusable,
			func(o *overdraft) bool { return o == &over })
		if over.slots > 0 || over.units > 0 {
			j.breach(Allocation, t, early, "%s", detail)
		}
	})
}

// MayBeOverdrawn reports an overdraft that the tolerance might yet excuse.
func (j *Judge) MayBeOverdrawn() bool { return len(j.allocation.excusable) > 0 }

// lapse applies a change that time or the client brought about, which a subject may see first.
func (j *Judge) lapse(change func(), a *Attempt) {
	p := &j.allocation
	before := p.Balance
	p.count(a, -1)
	change()
	p.count(a, 1)
	for _, over := range p.excusable {
		over.units -= before.Used() - p.Used()
		over.slots -= before.Awaited - p.Awaited
	}
}

func (j *Judge) endWait(a *Attempt) {
	if a.Awaited {
		delete(j.allocation.attempts, a)
		j.lapse(func() { a.Awaited = false }, a)
	}
}

func (j *Judge) endAllWaits() {
	for a := range j.allocation.attempts {
		j.endWait(a)
	}
}

func (j *Judge) settle(a *Attempt) {
	p := &j.allocation
	delete(p.attempts, a)
	p.count(a, -1)
	a.Awaited = false
	_, inferred := a.FirstToken()
	if usage := a.Reply.Usage; usage != nil {
		a.Units = usage.Units(a.Route.Burndown)
		a.Known = true
	} else if !inferred && refusedBeforeInference[a.Reply.Error] {
		a.Units = 0
		a.Known = true
	}
	p.count(a, 1)
}

// refusedBeforeInference repeats the envelope's list on purpose: the rules share no decision with it.
var refusedBeforeInference = map[string]bool{
	"ThrottlingException":                 true,
	"ModelNotReadyException":              true,
	"ValidationException":                 true,
	"AccessDeniedException":               true,
	"UnrecognizedClientException":         true,
	"ExpiredTokenException":               true,
	"InvalidSignatureException":           true,
	"IncompleteSignatureException":        true,
	"MissingAuthenticationTokenException": true,
	"ResourceNotFoundException":           true,
}

// emptyAllocation is for a new subject, whose books are empty.
func (j *Judge) emptyAllocation() {
	j.endAllWaits()
	for _, t := range j.tasks {
		for _, a := range t.Attempts {
			j.lapse(func() { a.lapsed = true }, a)
		}
	}
}

func (j *Judge) markPreparing(t *Task, preparing bool) {
	switch {
	case preparing && !t.preparing:
		j.preparing++
	case !preparing && t.preparing:
		j.preparing--
	}
	t.preparing = preparing
}

// hasRoom reports whether even a cautious subject could send the task now. Such a one
// reserves half as much again as it must, and has done so for each task that it is about to send.
func (j *Judge) hasRoom(t *Task) bool {
	terms := &j.terms
	if terms.Concurrency != nil && j.allocation.Awaited+j.preparing >= *terms.Concurrency {
		return false
	}
	if terms.Units == nil {
		return true
	}
	input := t.input
	if len(t.Attempts) > 0 {
		input = t.Last().Request.Input
	}
	cautious := (input + terms.CostliestAnswer()) * 3 / 2
	held := j.allocation.Reserved + j.allocation.Unknown
	return j.allocation.Spent+held*5/4+int64(j.preparing+1)*cautious <= *terms.Units
}
