// Package underlay joins Subnets to physical networks.
package underlay

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// A tag is the spec in force of a Vlan, if any, and why that is not the one that it asks for.
type tag struct {
	spec *objects.VlanSpec
	status.Refusal
}

// Vlans is the tags that are in force.
type Vlans struct {
	kind status.Kind[objects.VlanSpec, objects.VlanResult]
	tags *derive.Table[objects.Key, tag]
	// borrowed takes the Subnets of another plugin that a gateway is on.
	borrowed derive.Set[string]

	engine *derive.Engine
	feed   *feed.Feed
}

// NewVlans leaves a tag with the Vlan that has it, or else gives it to the oldest.
func NewVlans(engine *derive.Engine, feed *feed.Feed) *Vlans {
	v := &Vlans{engine: engine, feed: feed}
	type bid struct {
		status.Seniority
		isHeld bool
	}
	v.kind = status.Read[objects.VlanSpec, objects.VlanResult](v.feed, objects.KindVlan)
	v.borrowed = derive.NewSet[string](v.engine, "borrowed Subnet")
	bids := derive.NewCollector[objects.Wire, bid](v.engine, "tag")
	held := derive.Map(v.kind.Specs, "tag",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.VlanSpec]) (*objects.VlanSpec, bool) {
			o := v.kind.Objects.Must(r, key)
			bids.Emit(r, a.Spec.Wire(), bid{a.Seniority, false})
			if o.Status.InForce != nil {
				bids.Emit(r, o.Status.InForce.Wire(), bid{a.Seniority, true})
			}
			return o.Status.InForce, true
		})
	winners := derive.Merge(bids, func(_ objects.Wire, all []bid) (objects.Key, error) {
		return slices.MinFunc(all, func(a, b bid) int {
			return cmp.Or(derive.Rank(b.isHeld)-derive.Rank(a.isHeld), a.CompareAge(b.Seniority))
		}).Key, nil
	})
	v.tags = derive.Map(v.kind.Specs, "Vlan in force",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.VlanSpec]) (tag, bool) {
			if winner := winners.OrZero(r, a.Spec.Wire()); winner != key && a.Spec.Wire().Tag != 0 {
				before := held.OrZero(r, key)
				return tag{
					before, status.Refuse(objects.ReasonConflict, "the Vlan %s has the id %d on that provider", winner.Name,
						a.Spec.Wire().Tag),
				}, true
			}
			return tag{spec: &a.Spec}, true
		})
	return v
}

// WireOf returns the physical network of a Subnet. That of another plugin's is named as its attachment.
func (v *Vlans) WireOf(r *derive.Run, l *objects.Layout) (objects.Wire, bool) {
	if l.Vlan == "" {
		name, _, _ := strings.Cut(l.Provider, ".")
		return objects.Wire{Network: name}, !objects.IsOwnProvider(l.Provider)
	}
	t := v.tags.OrZero(r, objects.KindVlan.Named(l.Vlan))
	if t.spec == nil {
		return objects.Wire{}, false
	}
	return t.spec.Wire(), true
}

// Borrow gives the Subnet of another plugin a port to its physical network, as a gateway is on it.
func (v *Vlans) Borrow(r *derive.Run, subnet string) { v.borrowed.Add(r, subnet) }
