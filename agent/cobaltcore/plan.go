package cobaltcore

import (
	"cmp"
	"maps"
	"slices"
)

// A world is all that the operator reads. Its maps are by name, and have only the namespace that it serves.
type world struct {
	// hasOwnCentral means that the chassis are kiln's own node Pods.
	hasOwnCentral bool
	classes       map[string]*class
	centrals      map[string]centralObject
	nodes         map[string]nodeObject
	assignments   map[string]assignment
	pods          map[string]podObject
	daemonSets    map[string]daemonSet
}

// A plan is the assignments that should exist, by Node.
type plan map[string]orders

func (w world) centralNamed(name string) (central, refusal) {
	if w.hasOwnCentral {
		return central{}, refusal{}
	}
	object, exists := w.centrals[name]
	if !exists {
		return central{}, refuse("CentralNotFound", "there is no OVNCentral %s", name)
	}
	return readCentral(name, object)
}

func (w world) plan() plan {
	oldestFirst := slices.SortedFunc(maps.Values(w.classes), func(a, b *class) int {
		return cmp.Or(a.Metadata.Created.Compare(b.Metadata.Created), cmp.Compare(a.Metadata.Name, b.Metadata.Name))
	})
	p := plan{}
	for name, n := range w.nodes {
		var wanted orders
		var isWanted bool
		if present, isAssigned := w.assignments[name]; isAssigned {
			wanted, isWanted = w.nextOrders(present, n, oldestFirst)
		} else {
			wanted, isWanted = w.firstOrders(n, oldestFirst)
		}
		if isWanted {
			p[name] = wanted
		}
	}
	return p
}

func firstToSelect(n nodeObject, oldestFirst []*class) *class {
	for _, c := range oldestFirst {
		if c.selects(n) {
			return c
		}
	}
	return nil
}

func (w world) firstOrders(n nodeObject, oldestFirst []*class) (_ orders, isWanted bool) {
	c := firstToSelect(n, oldestFirst)
	if c == nil || !c.isHeld() {
		return orders{}, false
	}
	at, fault := w.centralNamed(c.spec.CentralRef.Name)
	return c.ordersFor(n, at), !fault.isRefused()
}

// nextOrders leaves a Node with the OVNChassis that has it. Another takes it over in place only if the central is the same.
func (w world) nextOrders(present assignment, n nodeObject, oldestFirst []*class) (_ orders, isWanted bool) {
	next := present.Spec
	// Without a usable OVNCentral, the last addresses stay.
	if at, fault := w.centralNamed(next.Central.Name); !fault.isRefused() {
		next.Central = at
	}
	holder := w.classes[next.Class]
	if holder != nil && holder.fault.isRefused() && !holder.isDeleted() && !next.Leaving {
		return next, true
	}
	if holder == nil || !holder.selects(n) {
		holder = firstToSelect(n, oldestFirst)
	}
	if holder != nil && (w.hasOwnCentral || holder.spec.CentralRef.Name == next.Central.Name) {
		return holder.ordersFor(n, next.Central), true
	}
	// A host's first report fails once the spec has changed, so one that has made none will change nothing.
	hasLeft := present.Status == nil || present.hasAnswered() && present.Status.HasLeft
	if next.Leaving && hasLeft {
		return orders{}, false
	}
	next.Leaving = true
	next.Gateway = false
	return next, true
}

func (o orders) equal(other orders) bool {
	return o.Class == other.Class && o.Central == other.Central && o.Gateway == other.Gateway && o.Leaving == other.Leaving &&
		o.EncapType == other.EncapType && o.ProbeIntervalMs == other.ProbeIntervalMs && slices.Equal(o.BridgeMappings, other.BridgeMappings)
}

// nodesOf returns, in order, those that an OVNChassis has.
func (p plan) nodesOf(class string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(p)), func(node string) bool { return p[node].Class != class })
}
