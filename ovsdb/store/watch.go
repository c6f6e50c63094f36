package store

import (
	"slices"
	"sync"

	"kiln/ovsdb"
)

// watchers is the channels to wake, the oldest first. The zero value is empty.
type watchers struct {
	mu   sync.Mutex
	list []*chan<- struct{} // by pointer, as a channel may be added twice
}

func (w *watchers) add(ch chan<- struct{}) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.list = append(w.list, &ch)
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		w.list = slices.DeleteFunc(w.list, func(other *chan<- struct{}) bool { return other == &ch })
	}
}

func (w *watchers) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ch := range w.list {
		ovsdb.Wake(*ch)
	}
}
