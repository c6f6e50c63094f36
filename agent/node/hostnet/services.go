package hostnet

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
	"kiln/datapath/nft"
	of "kiln/datapath/openflow"
)

// A udpFlow is a way through the host's own translation, which must be forgotten when it ends.
type udpFlow struct {
	port    uint16
	backend netip.Addr
}

// A frontend is one port of a Service, in one IP family.
type frontend struct {
	*rules
	run      *derive.Run
	service  *objects.Service
	port     objects.ServicePort
	ip       netip.Addr
	backends []feed.Backend
	known    []subnet
	flows    derive.Set[udpFlow]
	verdict  admit.Verdict
}

// declareServices routes cluster addresses into ovn0, where the logical network balances
// them, and translates all other ways in to those. Only where that cannot serve does the
// host choose a backend itself.
func (n *rules) declareServices() {
	backends := feed.Backends(n.feed, feed.Read[*objects.EndpointSlice](n.feed, objects.KindEndpointSlice))
	flows, checks := derive.NewSet[udpFlow](n.engine, "UDP flow"), derive.NewCollector[uint16, healthCheck](n.engine, "health check")
	// The controller reports why a Service, or one of its addresses, is not in force.
	served := admit.OnHost(n.engine, n.feed)
	derive.Each(served.Requests, "Service", func(r *derive.Run, key objects.Key, q admit.Request) {
		s := q.Service
		verdict, _ := served.Verdicts.Get(r, key)
		known, _ := n.subnets.Get(r, rows.Only{})
		ready := map[netip.Addr]bool{}
		for _, port := range s.Spec.Ports {
			if !verdict.Has(admit.NodePort(port)) {
				port.NodePort = 0
			}
			list, _ := backends.Get(r, feed.ServicePort{Service: key, Name: port.Name})
			if grant, _ := served.Grants.Get(r, key); grant.HasStrays {
				list = slices.DeleteFunc(slices.Clone(list), func(b feed.Backend) bool {
					_, isInSubnet := subnetOf(known, b.Address.Addr())
					return isInSubnet
				})
			}
			for _, ip := range s.IPs() {
				if n.route(r, key, single(ip)) {
					frontend{n, r, s, port, ip, list, known, flows, verdict}.declare()
				}
			}
			for _, b := range list {
				if b.Node == n.node && !b.Terminating {
					ready[b.Address.Addr()] = true
				}
			}
		}
		if s.Spec.HealthCheckNodePort != 0 && n.isPortFree(r, key, reserved.TCP, s.Spec.HealthCheckNodePort) {
			checks.Emit(r, s.Spec.HealthCheckNodePort, healthCheck{key, len(ready)})
		}
	})
	n.udpFlows, n.healthChecks = derive.Distinct(flows), derive.Unique(checks)
}

func (f frontend) declare() {
	spec := f.service.Spec
	enterAt := func(set nft.Set, ip netip.Addr, port uint16, chain string) {
		f.wantedItems.Emit(f.run, set.Endpoint(f.protocol(), netip.AddrPortFrom(ip, port)), nft.Content{Verdict: nft.Goto(chain)})
	}
	enter := func(ip netip.Addr, chain string) {
		if f.isEndpointFree(ip) {
			enterAt(serviceMap, ip, f.port.Port, chain)
		}
	}
	f.wantedItems.Emit(f.run, clusterIPSet.Address(f.ip), nft.Content{})
	all, local := feed.Serving(f.backends, f.ip, ""), feed.Serving(f.backends, f.ip, f.node)
	// The logical network would send a packet for a backend outside it back to this host.
	isOutside := func(b netip.AddrPort) bool { s, _ := subnetOf(f.known, b.Addr()); return !s.isRouted }
	inside, staysLocal := all, spec.InternalTrafficPolicy == "Local"
	if staysLocal {
		inside = local
	}
	if slices.ContainsFunc(inside, isOutside) {
		enter(f.ip, f.chain("own", f.choice(inside, masqueradeLater)...))
	}
	given, balanced := f.service.ExternalIPs()
	isLeftOut := func(ip netip.Addr) bool { return ip.Is4() != f.ip.Is4() || !f.verdict.Has(admit.External(ip, f.port)) }
	given, balanced = slices.DeleteFunc(given, isLeftOut), slices.DeleteFunc(balanced, isLeftOut)
	if f.port.NodePort == 0 && len(given)+len(balanced) == 0 {
		return
	}
	targets := []netip.AddrPort{netip.AddrPortFrom(f.ip, f.port.Port)}
	if staysLocal || slices.ContainsFunc(all, isOutside) {
		targets = all
	}
	entry := f.chain("cluster", f.choice(targets, masqueradeLater)...)
	if spec.ExternalTrafficPolicy == "Local" {
		entry = f.localChain(entry, local)
	}
	if f.port.NodePort != 0 && f.isPortFree(f.run, f.service.Key(), f.protocol(), f.port.NodePort) {
		enterAt(portMap, f.ip, f.port.NodePort, entry)
	}
	for _, ip := range given {
		enter(ip, entry)
	}
	if ranges := f.service.SourceRanges(); len(ranges) > 0 && len(balanced) > 0 {
		var guard []nft.Rule
		for _, from := range orAnywhere(f.ip, ranges) {
			guard = append(guard, nft.Rule{nft.From(from), nft.Goto(entry)})
		}
		entry = f.chain("guard", append(guard, nft.Rule{nft.Drop})...)
	}
	for _, ip := range balanced {
		if !slices.Contains(given, ip) {
			enter(ip, entry)
		}
	}
}

// localChain keeps the client's address. What comes from the cluster itself may go to any backend.
func (f frontend) localChain(cluster string, local []netip.AddrPort) string {
	first := []nft.Rule{{nft.In(portName), nft.Goto(cluster)}, {nft.FromLocal, nft.Goto(cluster)}}
	// A backend with a way out of its own would answer by that, and not by this host.
	if slices.ContainsFunc(local, func(b netip.AddrPort) bool {
		s, isPod := subnetOf(f.known, b.Addr())
		sender, hasExit := f.senders.Get(f.run, b.Addr())
		return isPod && (s.IsCentralized() || !s.leadsOutByHosts) || hasExit && sender.owner.Kind != objects.KindExternalRoute
	}) {
		first = append(first, masqueradeLater)
	}
	return f.chain("local", f.choice(local, first...)...)
}

func (f frontend) chain(purpose string, rules ...nft.Rule) (name string) {
	sum := sha256.Sum256(fmt.Append(nil, f.service.Key(), f.port.Name, f.ip))
	name = fmt.Sprintf("%s_%x", purpose, sum[:10])
	f.addChain(f.run, name, nft.Hook{}, rules...)
	return name
}

func (f frontend) protocol() uint8 { return uint8(of.ProtocolNamed(f.port.Protocol.Lower())) }

// choice adds to some first rules those that pick a target.
func (f frontend) choice(targets []netip.AddrPort, first ...nft.Rule) []nft.Rule {
	for i, target := range targets {
		picks := nft.OneIn(len(targets) - i)
		if f.service.AffinitySeconds() > 0 {
			picks = nft.Share(f.ip, i, len(targets))
		}
		if first = append(first, nft.Rule{nft.Protocol(f.protocol()), picks, nft.DNAT(target)}); f.port.Protocol == "UDP" {
			f.flows.Add(f.run, udpFlow{f.port.Port, target.Addr()})
			if f.port.NodePort != 0 {
				f.flows.Add(f.run, udpFlow{f.port.NodePort, target.Addr()})
			}
		}
	}
	return append(first, nft.Rule{nft.Drop})
}
