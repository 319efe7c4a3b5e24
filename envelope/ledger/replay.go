package ledger

import (
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"time"
)

// A task is held this long past its cutoff and linger, for an event that was slow
// to be written and, among several workers, for their clocks to differ.
const (
	writeSlack = time.Second
	clockSlack = 30 * time.Second
)

// Replay rebuilds tasks and totals from the ledgers of one or several workers.
// It holds each task for its deadline plus linger, and eight bytes of it afterwards.
//
// Deliveries of one ID are one task if they have the same intake, or if one came
// while another worker still remembered the task. Otherwise the ID was reused.
// The zero value gives only the totals.
type Replay struct {
	// Visit is given each task once nothing more can come of it, roughly by intake.
	Visit func(*History) error
	// Keep picks the tasks whose histories have their Entries.
	Keep func(id string) bool
}

// Source is a ledger to replay. Errors give its Name.
type Source struct {
	Name string
	Data io.ReaderAt
	Size int64
}

// Files replays ledger files as they stand, even if workers are still appending.
func (r Replay) Files(paths ...string) (*Totals, error) {
	sources := make([]Source, len(paths))
	for i, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		} else if !info.Mode().IsRegular() {
			return nil, fmt.Errorf("%s: not a regular file", path)
		}
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer func() { _ = file.Close() }() // it was only read
		sources[i] = Source{path, file, info.Size()}
	}
	return r.Sources(sources...)
}

// Sources replays ledgers, and joins the pieces of rotated ones in any order. Damage is refused as by [Read].
func (r Replay) Sources(sources ...Source) (*Totals, error) {
	var pieces []*piece
	for _, source := range sources {
		more, err := split(source)
		if err != nil {
			return nil, err
		}
		pieces = append(pieces, more...)
	}
	parts, err := gather(pieces)
	if err != nil {
		return nil, err
	}
	s := &replay{
		Replay: r, slack: writeSlack, live: map[string]*History{}, forgotten: newForgotten(),
		totals: Totals{
			Dispositions: map[Disposition]int{}, Errors: map[string]int{},
			Revisions: []string{}, Stops: []*Boundary{}, Torn: []string{}, Unclosed: []string{},
		},
		due: queue[*History]{before: func(a, b *History) bool {
			order := a.due.Compare(b.due)
			return order < 0 || order == 0 && a.order < b.order
		}},
	}
	if len(parts) > 1 {
		s.slack = clockSlack
	}
	if err := merge(parts, s.apply); err != nil {
		return nil, err
	}
	if err := s.finish(parts); err != nil {
		return nil, err
	}
	return &s.totals, nil
}

type replay struct {
	Replay
	totals    Totals
	slack     time.Duration
	live      map[string]*History
	due       queue[*History]
	forgotten *forgotten
	// newestForgotten is the latest intake in forgotten.
	newestForgotten time.Time
	histories       int
}

func (s *replay) apply(p *part) error {
	e := &p.head
	t := &s.totals
	if t.First.IsZero() || e.Time.Before(t.First) {
		t.First = e.Time
	}
	if e.Time.After(t.Last) {
		t.Last = e.Time
	}
	if err := s.retireUntil(e.Time); err != nil {
		return err
	}
	if p.terms == nil && e.Kind != Open {
		return p.fault(errors.New("an event comes before the open event that gives its terms"))
	}
	switch e.Kind {
	case Open:
		p.terms = e.Terms
		p.closed = false
		if !slices.Contains(t.Revisions, e.Terms.Revision) {
			t.Revisions = append(t.Revisions, e.Terms.Revision)
		}
	case Close:
		p.closed = true
	case Stop:
		p.stop = &Boundary{
			Ledger:   p.name,
			Time:     e.Time,
			Before:   p.sends,
			After:    p.sends,
			InFlight: s.inFlight(p, e.Time),
		}
		t.Stops = append(t.Stops, p.stop)
		p.unresumed = append(p.unresumed, p.stop)
	case Resume:
		for _, stop := range p.unresumed {
			stop.Resumed = e.Time
		}
		p.stop = nil
		p.unresumed = nil
		p.resumed = e.Time
	case Intake:
		p.intakes[e.Task] = Entry{Event: *e, Line: p.line}
	default:
		switch e.Kind {
		case Dispatch:
			p.sends++
			// Any Close was that of a predecessor.
			p.closed = false
		case Unsent:
			p.sends--
		}
		if p.stop != nil {
			p.stop.After = p.sends
		}
		if err := s.find(p, e).add(p, e, p.line); err != nil {
			return p.fault(err)
		}
	}
	return nil
}

// find returns the task of an event other than Intake.
func (s *replay) find(p *part, e *Event) *History {
	if e.Kind == Start {
		if intake, ok := p.intakes[e.Task]; ok {
			return s.takeIn(p, &intake, e)
		}
	}
	// A reused ID can have a lingering attempt from its earlier task.
	var nearest *History
	var gap time.Duration
	intake := e.Time.Add(-e.Elapsed)
	for h := s.live[e.Task]; h != nil; h = h.earlier {
		if w := h.worker(p); w != nil && (nearest == nil || w.intake.Sub(intake).Abs() < gap) {
			nearest = h
			gap = w.intake.Sub(intake).Abs()
		}
	}
	if nearest != nil && (gap <= sameIntake || !s.wasForgotten(e.Task, intake)) {
		return nearest
	}
	known := s.histories
	h := s.join(p, intake, e)
	if h.order > known && len(p.gaps) > 0 {
		// A task that is new here began among the missing events.
		h.Partial = true
	}
	return h
}

func (s *replay) takeIn(p *part, intake *Entry, delivery *Event) *History {
	delete(p.intakes, intake.Task)
	h := s.join(p, intake.Time, delivery)
	_ = h.add(p, &intake.Event, intake.Line) // no Intake is refused
	return h
}

func (s *replay) wasForgotten(id string, intake time.Time) bool {
	return !intake.After(s.newestForgotten.Add(sameIntake)) && s.forgotten.has(id, intake)
}

// join gives a worker the task that a delivery belongs to, which may be new.
func (s *replay) join(p *part, intake time.Time, delivery *Event) *History {
	id := delivery.Task
	delivered := delivery.Time
	terms := p.termsOf(delivery)
	memory := terms.Deadline + terms.Linger
	latest := s.live[id]
	h := latest
	for h != nil && h.Intake.Sub(intake).Abs() > sameIntake &&
		(h.worker(p) != nil || delivered.Sub(h.Intake) >= memory) {
		h = h.earlier
	}
	if h == nil {
		s.histories++
		h = &History{
			ID: id, Intake: intake, Terms: terms, Again: s.wasForgotten(id, intake),
			keep: s.Keep != nil &&
				s.Keep(id), order: s.histories, due: intake.Add(memory).Add(s.slack), earlier: latest,
		}
		s.live[id] = h
		heap.Push(&s.due, h)
	}
	if h.worker(p) == nil {
		h.workers = append(h.workers, worker{part: p, intake: intake, terms: terms})
	}
	return h
}

func (s *replay) inFlight(p *part, now time.Time) []AttemptID {
	ids := []AttemptID{}
	for _, h := range s.due.items {
		for i, send := range h.Sends {
			// A waiting task can write its abandon event just ahead of the Stop that caused it.
			listening := send.abandoned.IsZero() || now.Sub(send.abandoned) < p.terms.Linger ||
				send.byStop && send.abandoned.After(p.resumed)
			if send.part == p && h.Attempts[i].Response == nil && listening {
				ids = append(ids, AttemptID{h.ID, h.Attempts[i].Number})
			}
		}
	}
	slices.SortFunc(ids, func(a, b AttemptID) int { return cmp.Or(cmp.Compare(a.Task, b.Task), a.Attempt-b.Attempt) })
	return ids
}

func (s *replay) retireUntil(now time.Time) error {
	for s.due.Len() > 0 && s.due.items[0].due.Before(now) {
		// A worker that was paused still has its say.
		if h := s.due.items[0]; h.busy() || now.Sub(h.last) < s.slack {
			h.due = now.Add(s.slack)
			heap.Fix(&s.due, 0)
		} else if err := s.retireFirst(); err != nil {
			return err
		}
	}
	return nil
}

func (s *replay) retireFirst() error {
	h := heap.Pop(&s.due).(*History)
	switch later := s.live[h.ID]; {
	case later != h:
		for later.earlier != h {
			later = later.earlier
		}
		later.earlier = h.earlier
	case h.earlier != nil:
		s.live[h.ID] = h.earlier
	default:
		delete(s.live, h.ID)
	}
	h.earlier = nil
	for _, w := range h.workers {
		s.forgotten.add(h.ID, w.intake)
		if w.intake.After(s.newestForgotten) {
			s.newestForgotten = w.intake
		}
	}
	s.totals.add(h)
	if s.Visit == nil {
		return nil
	}
	return s.Visit(h)
}

func (s *replay) finish(parts []*part) error {
	t := &s.totals
	for _, p := range parts {
		for _, id := range slices.Sorted(maps.Keys(p.intakes)) {
			intake := p.intakes[id]
			s.takeIn(p, &intake, &intake.Event)
		}
		t.Partial = append(t.Partial, p.gaps...)
		if p.torn {
			t.Torn = append(t.Torn, p.name)
		}
		if !p.closed && !slices.Contains(t.Unclosed, p.name) {
			t.Unclosed = append(t.Unclosed, p.name)
		}
	}
	for s.due.Len() > 0 {
		if err := s.retireFirst(); err != nil {
			return err
		}
	}
	return nil
}
