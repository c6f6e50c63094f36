// Package exchange trades routes with a routing daemon on the host, through a routing table for each router.
package exchange

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"sync"
	"time"

	"kiln/agent/derive"
	"kiln/agent/health"
	"kiln/agent/wait"
	"kiln/datapath/host"
	"kiln/ovsdb"
)

// The routes that the node offers, and those that it hears of.
type (
	Offer = host.Offer
	Heard = host.Heard
)

// IsOwnTable reports whether the host needs a routing table for itself.
func IsOwnTable(table uint32) bool { return host.IsOwnTable(table) }

// A VRF belongs to a table. It has no name if someone else makes it.
type VRF struct {
	Name   string
	Learns bool
}

// mostHeard bounds the next hops that are taken from one table.
const mostHeard = 20_000

// A Worker keeps the tables. One goroutine may call its methods, and another Run.
type Worker struct {
	wake chan struct{}
	tell chan<- struct{}
	// pending is what Commit has yet to hand over.
	pending     []func()
	isCommitted bool

	mu     sync.Mutex
	vrfs   map[uint32]VRF
	offers map[Offer]bool
	// heard and read are nil once they have been drained.
	heard map[Heard]struct{}
	read  map[uint32]struct{}
}

// NewWorker returns one that signals tell when it has heard something new.
func NewWorker(tell chan<- struct{}) *Worker {
	return &Worker{
		wake: make(chan struct{}, 1), tell: tell, vrfs: map[uint32]VRF{}, offers: map[Offer]bool{},
	}
}

// PutVRF and PutRoute take effect at the next Commit.
func (w *Worker) PutVRF(table uint32, vrf VRF, exists bool) {
	w.pending = append(w.pending, func() { put(w.vrfs, table, vrf, exists) })
}

func (w *Worker) PutRoute(offer Offer, _ struct{}, exists bool) {
	w.pending = append(w.pending, func() { put(w.offers, offer, true, exists) })
}

func put[K comparable, V any](entries map[K]V, key K, value V, exists bool) {
	entries[key] = value
	if !exists {
		delete(entries, key)
	}
}

// Commit says that all which is wanted has been put. Before the first, the host's routes stay as they are.
func (w *Worker) Commit() {
	if w.isCommitted && len(w.pending) == 0 {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, change := range w.pending {
		change()
	}
	w.pending, w.isCommitted = nil, true
	ovsdb.Wake(w.wake)
}

// Drain gives the rules what has been heard, and the tables that have been read for that.
func (w *Worker) Drain(heard *derive.Input[Heard, struct{}], read *derive.Input[uint32, struct{}]) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.read != nil {
		heard.Replace(w.heard)
		read.Replace(w.read)
		w.heard, w.read = nil, nil
	}
}

// Run works until ctx ends. It leaves the routes in place, as the node does its flows.
func (w *Worker) Run(ctx context.Context, standing *health.Standing) {
	// The kernel sends no word when a link that goes down takes routes along.
	const leastPause, rereadInterval = 100 * time.Millisecond, 5 * time.Second
	var watcher sync.WaitGroup
	defer watcher.Wait()
	watch := sync.OnceFunc(func() { watcher.Go(func() { w.watch(ctx) }) })
	var last findings
	for next := (time.Time{}); wait.For(ctx, w.wake, next); {
		w.mu.Lock()
		vrfs, offers := maps.Clone(w.vrfs), maps.Clone(w.offers)
		w.mu.Unlock()
		if len(vrfs) > 0 {
			watch()
		}
		start := time.Now()
		found, problems := reconcile(vrfs, offers, last)
		standing.Replace(problems...)
		if !maps.Equal(found.heard, last.heard) || !maps.Equal(found.read, last.read) {
			w.mu.Lock()
			w.heard, w.read = found.heard, found.read
			w.mu.Unlock()
			ovsdb.Wake(w.tell)
		}
		last, next = found, time.Time{}
		if len(vrfs)+len(problems) > 0 {
			next = time.Now().Add(rereadInterval)
		}
		// A host with very many routes spends a tenth of a core on them at most.
		wait.Pause(ctx, max(leastPause, 9*time.Since(start)))
	}
}

func (w *Worker) watch(ctx context.Context) {
	for again := true; again; again = wait.Pause(ctx, time.Second) {
		// Without it, changes are still found by reading.
		_ = host.WatchRoutes(ctx, func(table uint32) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if _, isKept := w.vrfs[table]; isKept {
				ovsdb.Wake(w.wake)
			}
		})
	}
}

type findings struct {
	heard map[Heard]struct{}
	read  map[uint32]struct{}
}

// reconcile uses up offers. What it cannot read stays as it last was.
func reconcile(vrfs map[uint32]VRF, offers map[Offer]bool, last findings) (findings, []health.Problem) {
	names := map[uint32]string{}
	for table, vrf := range vrfs {
		put(names, table, vrf.Name, vrf.Name != "")
	}
	counts := map[uint32]int{}
	failures, linkErr := host.KeepVRFs(names)
	present, heard, routeErr := host.ReadRoutes(func(h Heard) bool {
		counts[h.Table]++
		return vrfs[h.Table].Learns && counts[h.Table] <= mostHeard
	})
	if err := cmp.Or(linkErr, routeErr); err != nil {
		return last, []health.Problem{{Subject: "dynamic routing", Message: "the host's routes cannot be read: " + err.Error()}}
	}
	for _, offer := range present {
		if !offers[offer] {
			failures[offer.Table] = cmp.Or(failures[offer.Table], offer.Withdraw())
		}
		delete(offers, offer)
	}
	for offer := range offers {
		failures[offer.Table] = cmp.Or(failures[offer.Table], offer.Make())
	}
	found := findings{heard: map[Heard]struct{}{}, read: map[uint32]struct{}{}}
	for table, vrf := range vrfs {
		isFull := vrf.Learns && counts[table] > mostHeard
		if isFull {
			failures[table] = fmt.Errorf("it has more than %d next hops, so the routes stay as they were last learned", mostHeard)
		}
		if _, wasRead := last.read[table]; wasRead || !isFull {
			found.read[table] = struct{}{}
		}
	}
	for _, h := range heard {
		put(found.heard, h, struct{}{}, counts[h.Table] <= mostHeard)
	}
	for h := range last.heard {
		if vrfs[h.Table].Learns && counts[h.Table] > mostHeard {
			found.heard[h] = struct{}{}
		}
	}
	var problems []health.Problem
	for table, err := range failures {
		if err != nil {
			problems = append(problems, health.Problem{Subject: fmt.Sprint("the routing table ", table), Message: err.Error()})
		}
	}
	return found, problems
}
