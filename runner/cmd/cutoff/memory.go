package main

import (
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"sync/atomic"
)

// lean is set by a command that runs for long beside the application, and holds little.
var lean atomic.Bool

// limitMemory keeps garbage from taking the process past about 200 MiB, or 50 if
// it is lean. The limit is set again after each collection, and follows what is
// live, since a fixed one would leave a large trace or burst doing little but collect.
func limitMemory() {
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/memory/classes/heap/stacks:bytes"}}
	metrics.Read(samples)
	live := int64(samples[0].Value.Uint64() + samples[1].Value.Uint64())
	limit := max(192<<20, 2*live+32<<20)
	if lean.Load() {
		limit = max(30<<20, 2*live+12<<20)
	}
	debug.SetMemoryLimit(limit)
	runtime.AddCleanup(new(*int), func(struct{}) { limitMemory() }, struct{}{})
}
