package ledger

import (
	"cmp"
	"container/heap"
	"time"
)

// part is what one Writer wrote. Parts are read side by side, since those of a
// joined file overlap in time.
type part struct {
	// reader is that of the piece in hand, and pieces are those to come.
	*reader
	pieces []*piece
	// seen counts the Writer's events up to head, and seenSum is their checksum.
	seen    int64
	seenSum uint32
	// gaps names the files before which events are missing.
	gaps []string

	// head is the next event, unless the part has ended.
	head          Event
	order         int
	ended, closed bool

	terms *Terms
	// intakes wait for their task's next event, which says when it was delivered.
	intakes map[string]Entry
	sends   int
	stop    *Boundary
	// unresumed has stop, and those before it: a successor records its Stop again.
	unresumed []*Boundary
	resumed   time.Time
}

func (p *part) termsOf(e *Event) *Terms { return cmp.Or(e.Terms, p.terms) }

// queue is a heap.
type queue[T any] struct {
	items  []T
	before func(a, b T) bool
}

func (q *queue[T]) Len() int           { return len(q.items) }
func (q *queue[T]) Less(i, j int) bool { return q.before(q.items[i], q.items[j]) }
func (q *queue[T]) Swap(i, j int)      { q.items[i], q.items[j] = q.items[j], q.items[i] }
func (q *queue[T]) Push(item any)      { q.items = append(q.items, item.(T)) }

func (q *queue[T]) Pop() any {
	last := len(q.items) - 1
	item := q.items[last]
	clear(q.items[last:])
	q.items = q.items[:last]
	return item
}

// merge visits the head of each part in order of time, keeping each part's own order.
func merge(parts []*part, visit func(*part) error) error {
	heads := &queue[*part]{before: func(a, b *part) bool {
		order := a.head.Time.Compare(b.head.Time)
		return order < 0 || order == 0 && a.order < b.order
	}}
	for i, p := range parts {
		p.order = i
		if err := p.advance(); err != nil {
			return err
		} else if !p.ended {
			heap.Push(heads, p)
		}
	}
	for heads.Len() > 0 {
		p := heads.items[0]
		if err := visit(p); err != nil {
			return err
		}
		if err := p.advance(); err != nil {
			return err
		} else if p.ended {
			heap.Pop(heads)
		} else if heads.Len() > 1 {
			heap.Fix(heads, 0)
		}
	}
	return nil
}
