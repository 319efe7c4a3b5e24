// Package agenda is a queue of things that fall due, in a repeatable order.
package agenda

import (
	"container/heap"
	"time"
)

// Agenda orders its items by time, then class, then key, then insertion.
// The zero value is empty.
type Agenda[T any] struct {
	items  items[T]
	pushed uint64
}

type item[T any] struct {
	at         time.Duration
	class, key int
	pushed     uint64
	value      T
}

// Push adds an item.
func (a *Agenda[T]) Push(at time.Duration, class, key int, value T) {
	a.pushed++
	// Appending and fixing spares heap.Push's allocation.
	a.items = append(a.items, item[T]{at, class, key, a.pushed, value})
	heap.Fix(&a.items, len(a.items)-1)
}

// Next gives the time of the first item.
func (a *Agenda[T]) Next() (at time.Duration, ok bool) {
	if len(a.items) == 0 {
		return 0, false
	}
	return a.items[0].at, true
}

// Class gives the class of the first item, which must exist.
func (a *Agenda[T]) Class() int { return a.items[0].class }

// Pop removes the first item, which must exist.
func (a *Agenda[T]) Pop() T {
	value := a.items[0].value
	heap.Pop(&a.items)
	return value
}

type items[T any] []item[T]

func (h items[T]) Len() int      { return len(h) }
func (h items[T]) Swap(i, j int) { h[i], h[j] = h[j], h[i] }

func (h items[T]) Less(i, j int) bool {
	switch a, b := &h[i], &h[j]; {
	case a.at != b.at:
		return a.at < b.at
	case a.class != b.class:
		return a.class < b.class
	case a.key != b.key:
		return a.key < b.key
	default:
		return a.pushed < b.pushed
	}
}

func (h *items[T]) Push(x any) { *h = append(*h, x.(item[T])) }

// Pop returns nothing, since Agenda.Pop has already read the value.
func (h *items[T]) Pop() any {
	last := len(*h) - 1
	(*h)[last] = item[T]{}
	*h = (*h)[:last]
	return nil
}
