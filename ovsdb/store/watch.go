package store

import (
	"sync"

	"kiln/ovsdb"
)

// watchers is a set of channels to wake. The zero value is empty.
type watchers struct {
	mu  sync.Mutex
	set map[*chan<- struct{}]struct{} // by pointer, as a channel may be added twice
}

func (w *watchers) add(ch chan<- struct{}) (remove func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.set == nil {
		w.set = map[*chan<- struct{}]struct{}{}
	}
	w.set[&ch] = struct{}{}
	return func() {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.set, &ch)
	}
}

func (w *watchers) wake() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for ch := range w.set {
		ovsdb.Wake(*ch)
	}
}
