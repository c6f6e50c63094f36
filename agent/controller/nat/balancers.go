package nat

import (
	"cmp"
	"net/netip"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A Balancer is a RouterLBRule, which competes with the other rules for its address and its ports.
type Balancer struct {
	status.Seniority
	Spec     objects.RouterLBSpec
	Backends []netip.Addr
	// Held is what its status shows.
	Held objects.BalancerResult
}

// A Frontend is the addresses that a Balancer has, or why it has none. With Waits it keeps them, but no Node can serve them.
type Frontend struct {
	IPs   []netip.Addr
	Waits status.Refusal
	status.Refusal
}

func (t *Translations) readBalancers(all *derive.Collector[objects.Key, rule], balancers *derive.Table[objects.Key, Balancer]) {
	derive.Each(balancers, "ends of a balancer", func(r *derive.Run, key objects.Key, b Balancer) {
		u := rule{Seniority: b.Seniority, ports: b.Spec.OwnPorts(), backends: b.Backends}
		u.Translation = objects.Translation{Type: objects.Balanced, Address: objects.KindOvnEip.Named(b.Spec.Address), Vpc: b.Spec.Vpc}
		u.Refusal = t.findEnds(r, &u, objects.Holding{})
		u.hasOuter = b.Held.Vpc == b.Spec.Vpc && b.Held.IPs == objects.JoinAddrs(u.given.Outer) && b.Held.Ports == b.Spec.PortsText()
		all.Emit(r, key, u)
	})
}

func (t *Translations) frontendsOf(rules *derive.Table[objects.Key, rule]) *derive.Table[objects.Key, Frontend] {
	return derive.Map(rules, "balancer's addresses", func(r *derive.Run, _ objects.Key, u rule) (Frontend, bool) {
		if u.Type != objects.Balanced || u.IsRefused() {
			return Frontend{Refusal: u.Refusal}, u.Type == objects.Balanced
		}
		u.given.Inner = singles(u.backends)
		return Frontend{IPs: u.given.Outer, Waits: cmp.Or(u.wait, t.checkWayOut(r, u))}, true
	})
}
