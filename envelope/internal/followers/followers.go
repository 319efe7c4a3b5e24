// Package followers keeps the envelopes that a store tells of Stops.
package followers

import (
	"context"
	"slices"
)

// List holds each envelope until its context ends. The zero value is empty; the
// caller provides the locking.
type List struct{ all []follower }

type follower struct {
	ctx    context.Context
	follow func(stopped bool)
}

// Add reports whether the envelope is new. One that reloads comes with the same ctx.
func (l *List) Add(ctx context.Context, follow func(stopped bool)) bool {
	l.Prune()
	if slices.ContainsFunc(l.all, func(f follower) bool { return f.is(ctx) }) {
		return false
	}
	l.all = append(l.all, follower{ctx, follow})
	return true
}

// Others reports whether an envelope other than that of ctx is open.
func (l *List) Others(ctx context.Context) bool {
	l.Prune()
	return slices.ContainsFunc(l.all, func(f follower) bool { return !f.is(ctx) })
}

// Tell passes on a Stop or a resumption.
func (l *List) Tell(stopped bool) {
	l.Prune()
	for _, f := range l.all {
		f.follow(stopped)
	}
}

// Prune lets go of the envelopes that have closed.
func (l *List) Prune() {
	l.all = slices.DeleteFunc(l.all, func(f follower) bool { return f.ctx.Err() != nil })
}

// is compares channels, since not every context is comparable.
func (f follower) is(ctx context.Context) bool { return f.ctx.Done() == ctx.Done() }
