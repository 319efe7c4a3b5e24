package ledger

import (
	"bufio"
	"bytes"
	"cmp"
	"container/heap"
	"errors"
	"fmt"
	"io"
	"time"
)

// part is what one Writer wrote: a header and the events up to the next. Parts
// are read side by side, since those of a joined file overlap in time.
type part struct {
	reader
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

// split finds a ledger's parts. It leaves any damage for their readers to report.
func split(source Source) ([]*part, error) {
	var parts []*part
	var start, offset int64
	startLine := 0
	cut := func(end int64) {
		lines := bufio.NewReaderSize(io.NewSectionReader(source.Data, start, end-start), int(min(end-start+1, maxLine)))
		parts = append(parts, &part{reader: reader{name: source.Name, lines: lines, line: startLine}, intakes: map[string]Entry{}})
	}
	lines := bufio.NewReaderSize(io.NewSectionReader(source.Data, 0, source.Size), maxLine)
	for number := 0; ; number++ {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, io.EOF) || errors.Is(err, bufio.ErrBufferFull) {
			cut(source.Size)
			return parts, nil
		} else if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", source.Name, number+1, err)
		}
		if number > 0 && bytes.Contains(line[:min(len(line), len(header))], []byte(HeaderPrefix)) {
			cut(offset)
			start, startLine = offset, number
		}
		offset += int64(len(line))
	}
}

func (p *part) termsOf(e *Event) *Terms { return cmp.Or(e.Terms, p.terms) }

func (p *part) advance() error {
	found, err := p.next(&p.head)
	p.ended = !found
	return err
}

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
