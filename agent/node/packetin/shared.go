package packetin

import (
	"context"
	"sync"

	"kiln/ovsdb"
)

// Facts is a table that one goroutine fills and others read.
type Facts[K comparable, V any] struct {
	mu      sync.Mutex
	entries map[K]V
	wake    chan<- struct{}
}

// Put gives a key a value or, unless it exists, removes it.
func (f *Facts[K, V]) Put(key K, value V, exists bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.entries == nil {
		f.entries = map[K]V{}
	}
	f.entries[key] = value
	if !exists {
		delete(f.entries, key)
	}
	ovsdb.Wake(f.wake)
}

func (f *Facts[K, V]) get(key K) (V, bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	value, ok := f.entries[key]
	return value, ok
}

// Findings is the changes to a table that the service keeps for the node.
type Findings[K comparable, V any] struct {
	mu sync.Mutex
	// changes holds nil for a key that is gone.
	changes map[K]*V
	wake    chan<- struct{}
}

func (f *Findings[K, V]) put(key K, value *V) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.changes == nil {
		f.changes = map[K]*V{}
	}
	f.changes[key] = value
	ovsdb.Wake(f.wake)
}

// Drain hands over what has changed since the last call.
func (f *Findings[K, V]) Drain(set func(K, V), remove func(K)) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for key, value := range f.changes {
		if value == nil {
			remove(key)
		} else {
			set(key, *value)
		}
	}
	f.changes = nil
}

// Duties runs a goroutine for each entry of a table. One goroutine may call Put.
type Duties[K comparable, V any] struct {
	start   func(K, V) (stop func())
	running map[K]func()
}

func (d *Duties[K, V]) open(ctx context.Context, workers *sync.WaitGroup, run func(context.Context, K, V)) {
	d.running = map[K]func(){}
	d.start = func(key K, value V) func() {
		ctx, cancel := context.WithCancel(ctx)
		done := make(chan struct{})
		workers.Go(func() { defer close(done); run(ctx, key, value) })
		return func() { cancel(); <-done }
	}
}

// Put ends the key's duty and, if it exists, starts it anew.
func (d *Duties[K, V]) Put(key K, value V, exists bool) {
	if stop, ok := d.running[key]; ok {
		stop()
		delete(d.running, key)
	}
	if exists {
		d.running[key] = d.start(key, value)
	}
}
