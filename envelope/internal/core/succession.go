package core

import (
	"runtime"
	"sync"
	"weak"

	"github.com/cutoff/cutoff/envelope/ledger"
)

// ledgerStores maps a ledger, by its path or weakly by its Writer, to its memory store.
var ledgerStores sync.Map

// storeOf returns the store that goes with a ledger, so that an Envelope takes
// over from the last one that wrote there. It is nil for a sink of any other
// type, which unrelated envelopes may well share.
func storeOf(sink ledger.Sink) *memoryStore {
	switch sink := sink.(type) {
	case *ledger.File:
		store, _ := ledgerStores.LoadOrStore(sink.Path(), &memoryStore{})
		return store.(*memoryStore)
	case *ledger.Writer:
		key := weak.Make(sink)
		store, known := ledgerStores.LoadOrStore(key, &memoryStore{})
		if !known {
			runtime.AddCleanup(sink, ledgerStores.Delete, any(key))
		}
		return store.(*memoryStore)
	}
	return nil
}
