package hostnet

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/nft"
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
}

// declareServices routes cluster addresses into ovn0, where the logical network balances
// them, and translates all other ways in to those. Only where that cannot serve does the
// host choose a backend itself.
func (n *rules) declareServices() {
	backends := feed.Backends(n.feed, feed.Read[*objects.EndpointSlice](n.feed, objects.KindEndpointSlice))
	flows, checks := derive.NewSet[udpFlow](n.engine, "UDP flow"), derive.NewCollector[uint16, healthCheck](n.engine, "health check")
	derive.Each(feed.Read[*objects.Service](n.feed, objects.KindService), "Service", func(r *derive.Run, key objects.Key, s *objects.Service) {
		// The controller reports why a Service is not in force.
		if s.Status.Conditions.Get(objects.ConditionReady).Status != objects.True || s.Status.Vpc != objects.DefaultVpc || !s.IsVirtual() || len(s.Validate()) > 0 {
			return
		}
		known, _ := n.subnets.Get(r, rows.Only{})
		ready := map[netip.Addr]bool{}
		for _, port := range s.Spec.Ports {
			list, _ := backends.Get(r, feed.ServicePort{Service: key, Name: port.Name})
			for _, ip := range s.IPs() {
				n.route(r, netip.PrefixFrom(ip, ip.BitLen()))
				frontend{n, r, s, port, ip, list, known, flows}.declare()
			}
			for _, b := range list {
				if b.Node == n.node && !b.Terminating {
					ready[b.Address.Addr()] = true
				}
			}
		}
		if s.Spec.HealthCheckNodePort != 0 {
			checks.Emit(r, s.Spec.HealthCheckNodePort, healthCheck{key, len(ready)})
		}
	})
	n.udpFlows, n.healthChecks = derive.Distinct(flows), derive.Unique(checks)
}

func (f frontend) declare() {
	spec, protocol, family := f.service.Spec, f.port.Protocol.Lower(), familyOf(f.ip)
	enter := func(ip netip.Addr, chain string) {
		f.wantedItems.Emit(f.run, nft.Item{Name: "services_" + family, Key: fmt.Sprintf("%v . %s . %d", ip, protocol, f.port.Port)}, "goto "+chain)
	}
	all, local := feed.Serving(f.backends, f.ip, ""), feed.Serving(f.backends, f.ip, f.node)
	// The logical network would send a packet for a backend outside it back to this host.
	isOutside := func(b netip.AddrPort) bool { _, ok := subnetOf(f.known, b.Addr()); return !ok }
	inside, staysLocal := all, spec.InternalTrafficPolicy == "Local"
	if staysLocal {
		inside = local
	}
	if slices.ContainsFunc(inside, isOutside) {
		enter(f.ip, f.chain("own", masquerade, f.choice(inside)))
	}
	given, balanced := f.service.ExternalIPs()
	otherFamily := func(ip netip.Addr) bool { return ip.Is4() != f.ip.Is4() }
	if given, balanced = slices.DeleteFunc(given, otherFamily), slices.DeleteFunc(balanced, otherFamily); f.port.NodePort == 0 && len(given)+len(balanced) == 0 {
		return
	}
	targets := []netip.AddrPort{netip.AddrPortFrom(f.ip, f.port.Port)}
	if staysLocal || slices.ContainsFunc(all, isOutside) {
		targets = all
	}
	entry := f.chain("cluster", masquerade, f.choice(targets))
	if spec.ExternalTrafficPolicy == "Local" {
		entry = f.localChain(entry, local)
	}
	if f.port.NodePort != 0 {
		f.wantedItems.Emit(f.run, nft.Item{Name: "ports_" + family, Key: fmt.Sprintf("%s . %d", protocol, f.port.NodePort)}, "goto "+entry)
	}
	for _, ip := range given {
		enter(ip, entry)
	}
	if ranges := f.service.SourceRanges(); len(ranges) > 0 && len(balanced) > 0 {
		lines := []string{"drop"}
		if test, ok := among(f.ip, "saddr", ranges); ok {
			lines = []string{test + "goto " + entry, "drop"}
		}
		entry = f.chain("guard", lines...)
	}
	for _, ip := range balanced {
		if !slices.Contains(given, ip) {
			enter(ip, entry)
		}
	}
}

// localChain keeps the client's address. What comes from the cluster itself may go to any backend.
func (f frontend) localChain(cluster string, local []netip.AddrPort) string {
	lines := []string{`iifname "ovn0" goto ` + cluster, "fib saddr type local goto " + cluster}
	// A centralized Subnet would answer by its gateway, and not by this host.
	if slices.ContainsFunc(local, func(b netip.AddrPort) bool { s, _ := subnetOf(f.known, b.Addr()); return s.IsCentralized() }) {
		lines = append(lines, masquerade)
	}
	return f.chain("local", append(lines, f.choice(local))...)
}

func (f frontend) chain(purpose string, lines ...string) (name string) {
	sum := sha256.Sum256(fmt.Append(nil, f.service.Key(), f.port.Name, f.ip))
	name = fmt.Sprintf("%s_%x", purpose, sum[:10])
	f.wantedItems.Emit(f.run, nft.Item{Name: name}, strings.Join(lines, "\n"))
	return name
}

func (f frontend) choice(targets []netip.AddrPort) string {
	if len(targets) == 0 {
		return "drop"
	}
	family, number, entries := familyOf(f.ip), "numgen random", make([]string, len(targets))
	if f.service.AffinitySeconds() > 0 {
		number = "jhash " + family + " saddr"
	}
	for i, target := range targets {
		if entries[i] = fmt.Sprintf("%d : %v . %d", i, target.Addr(), target.Port()); f.port.Protocol == "UDP" {
			f.flows.Add(f.run, udpFlow{f.port.Port, target.Addr()})
			if f.port.NodePort != 0 {
				f.flows.Add(f.run, udpFlow{f.port.NodePort, target.Addr()})
			}
		}
	}
	if number += fmt.Sprint(" mod ", len(targets)); f.service.AffinitySeconds() > 0 {
		number += " seed 1" // the same after a rewrite, and on every host
	}
	return fmt.Sprintf("meta l4proto %s dnat %s to %s map { %s }", f.port.Protocol.Lower(), family, number, strings.Join(entries, ", "))
}
