package controller

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

type underlayTables struct {
	vlans custom[objects.VlanSpec, objects.VlanResult]
	tags  *derive.Table[objects.Key, tag]
	// borrowed takes the Subnets of another plugin that a gateway is on.
	borrowed derive.Set[string]
}

// A tag is the spec in force of a Vlan, if any, and why that is not the one that it asks for.
type tag struct {
	spec *objects.VlanSpec
	refusal
}

// declareVlans leaves a tag with the Vlan that has it, or else gives it to the oldest.
func (c *controller) declareVlans() {
	type bid struct {
		identity
		isHeld bool
	}
	c.vlans = readCustom[objects.VlanSpec, objects.VlanResult](c.feed, objects.KindVlan)
	bids := derive.NewCollector[objects.Wire, bid](c.engine, "tag")
	held := derive.Map(c.vlans.specs, "tag", func(r *derive.Run, key objects.Key, a accepted[objects.VlanSpec]) (*objects.VlanSpec, bool) {
		o, _ := c.vlans.objects.Get(r, key)
		if bids.Emit(r, a.spec.Wire(), bid{a.identity, false}); o.Status.InForce != nil {
			bids.Emit(r, o.Status.InForce.Wire(), bid{a.identity, true})
		}
		return o.Status.InForce, true
	})
	winners := derive.Merge(bids, func(_ objects.Wire, all []bid) (objects.Key, error) {
		return slices.MinFunc(all, func(a, b bid) int { return cmp.Or(rank(b.isHeld)-rank(a.isHeld), a.compare(b.identity)) }).key, nil
	})
	c.tags = derive.Map(c.vlans.specs, "Vlan in force", func(r *derive.Run, key objects.Key, a accepted[objects.VlanSpec]) (tag, bool) {
		if winner, _ := winners.Get(r, a.spec.Wire()); winner != key && a.spec.Wire().Tag != 0 {
			before, _ := held.Get(r, key)
			return tag{before, refuse(objects.ReasonConflict, "the Vlan %s has the id %d on that provider", winner.Name, a.spec.Wire().Tag)}, true
		}
		return tag{spec: &a.spec}, true
	})
}

func rank(is bool) int {
	if is {
		return 1
	}
	return 0
}

// wireOf returns the physical network of a Subnet. That of another plugin's is named as its attachment.
func (c *controller) wireOf(r *derive.Run, l *objects.Layout) (objects.Wire, bool) {
	if l.Vlan == "" {
		name, _, _ := strings.Cut(l.Provider, ".")
		return objects.Wire{Network: name}, !objects.IsOwnProvider(l.Provider)
	}
	t, _ := c.tags.Get(r, objects.KindVlan.Named(l.Vlan))
	if t.spec == nil {
		return objects.Wire{}, false
	}
	return t.spec.Wire(), true
}

func localnetOf(subnet string) string { return "localnet." + subnet }

func (c *controller) declareUnderlay() {
	borrowed, lsp := derive.Distinct(c.borrowed), nb.LogicalSwitchPortTable
	derive.Each(c.layouts, "localnet", func(r *derive.Run, name string, l *objects.Layout) {
		wire, ok := c.wireOf(r, l)
		if !ok || l.Vlan == "" && !borrowed.Has(r, name) {
			return
		}
		owner := objects.KindSubnet.Named(name)
		c.addSwitchPort(r, name, localnetOf(name), lsp.Type.Is("localnet"), lsp.Addresses.Is("unknown"), lsp.Tag.IsOrUnset(int64(wire.Tag)),
			lsp.Options.Is(map[string]string{"network_name": wire.Network}), externalIDs.Is(ownedBy(owner)))
		for _, b := range l.Blocks {
			if family := lflow.FamilyOf(b.Gateway); l.U2O {
				c.leadOut(r, way{l.Vpc, owner, viaGateway, "its physical gateway"}, b.Gateway, family.Src().In(b.CIDR), b.Behind)
			}
		}
	})
	users := derive.NewIndex(c.layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Vlan, l.Vlan != "" })
	c.vlans.declareStatus(c, func(r *derive.Run, p *report[objects.VlanSpec, objects.VlanResult]) {
		t, _ := c.tags.Get(r, p.key)
		p.InForce, p.fault, p.Result = t.spec, cmp.Or(p.fault, t.refusal), objects.VlanResult{Subnets: users.Keys(r, p.key.Name), Conflict: t.reason != ""}
		p.inUse = new(len(p.Result.Subnets) > 0)
	})
	if !c.isZone() {
		c.declareProviders()
	}
}

// declareProviders only sums up: each host makes its own bridges.
func (c *controller) declareProviders() {
	vlans := derive.NewIndex(c.tags, func(_ objects.Key, t tag) (string, bool) {
		return cmp.Or(t.spec, &objects.VlanSpec{}).Wire().Network, t.spec != nil
	})
	providers := readCustom[objects.ProviderSpec, objects.ProviderResult](c.feed, objects.KindProviderNetwork)
	providers.declareStatus(c, func(r *derive.Run, p *report[objects.ProviderSpec, objects.ProviderResult]) {
		if p.InForce == nil {
			return
		}
		for _, vlan := range vlans.Keys(r, p.key.Name) {
			p.Result.Vlans = append(p.Result.Vlans, vlan.Name)
		}
		for _, node := range c.everyHost.Keys(r, all{}) {
			h, _ := c.hosts.Get(r, node)
			switch fault, isKnown := h.providers[p.key.Name]; {
			case p.InForce.InterfaceOn(node, h.labels) == "":
			case isKnown && fault == "":
				p.Result.ReadyNodes = append(p.Result.ReadyNodes, node)
			default:
				p.Result.NotReadyNodes = append(p.Result.NotReadyNodes, node)
				p.state = cmp.Or(p.state, refuse(objects.ReasonNodeNotReady, "on %s: %s", node, cmp.Or(fault, "the host has not reported yet")))
			}
		}
		p.Result.Ready = len(p.Result.NotReadyNodes) == 0
	})
}

// reaches reports whether the host has a bridge to a physical network.
func (h host) reaches(network string) bool {
	fault, ok := h.providers[network]
	return ok && fault == ""
}
