package balance

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A Publisher is a Pod with hostPorts.
type Publisher struct {
	Node, Subnet string
	Created      time.Time
	Ports        []objects.HostPort
	// IPs are the Pod's, if hosts lead to those.
	IPs []netip.Addr
}

// Publishers returns those of one Node, or with an empty name of all. The addresses are as the annotations have them.
func Publishers(f *feed.Feed, node string) *derive.Table[objects.Key, Publisher] {
	return feed.Select(f, func(object objects.Object) (Publisher, bool) {
		pod := object.(*objects.Pod)
		ports, _ := pod.HostPorts()
		if len(ports) == 0 || node != "" && pod.Spec.NodeName != node {
			return Publisher{}, false
		}
		port, _ := pod.Port()
		return Publisher{Node: pod.Spec.NodeName, Subnet: port.Subnet, Created: pod.Created, Ports: ports, IPs: port.IPs()}, true
	}, objects.KindPod)
}

// A HostPort is where one address and port of a Node leads.
type HostPort struct {
	Pod     objects.Key
	To      netip.AddrPort
	created time.Time
	node    string
}

// Compare puts the oldest Pod first.
func (p HostPort) Compare(other HostPort) int {
	return cmp.Or(p.created.Compare(other.created), p.Pod.Compare(other.Pod), p.To.Compare(other.To))
}

// HostPorts leaves each with the oldest Pod that asks for it, unless a Service has it.
func HostPorts(e *derive.Engine, publishers *derive.Table[objects.Key, Publisher], nodes *derive.Table[string, *objects.Node],
	verdicts *derive.Table[objects.Key, admit.Verdict],
) *derive.Table[admit.Entry, HostPort] {
	held := derive.NewSet[admit.Entry](e, "Service's entry in force")
	derive.Each(verdicts, "Service's entry in force", func(r *derive.Run, _ objects.Key, v admit.Verdict) {
		for _, entry := range v.Entries {
			held.Add(r, entry)
		}
	})
	taken := derive.Distinct(held)
	addresses := derive.Map(nodes, "addresses for hostPorts", func(_ *derive.Run, _ string, n *objects.Node) ([]netip.Addr, bool) {
		port, _ := n.Port()
		return slices.Compact(slices.SortedFunc(slices.Values(append(n.AllAddresses(), port.IPs()...)), netip.Addr.Compare)), true
	})
	listeners := derive.Map(nodes, "host's own ports", func(_ *derive.Run, _ string, n *objects.Node) ([]string, bool) {
		return n.List(objects.AnnotationListens), true
	})
	bids := derive.NewCollector[admit.Entry, HostPort](e, "hostPort")
	derive.Each(publishers, "hostPorts", func(r *derive.Run, key objects.Key, p Publisher) {
		ips := addresses.OrZero(r, p.Node)
		hosts := listeners.OrZero(r, p.Node)
		for _, port := range p.Ports {
			if port.Protocol == "TCP" && slices.Contains(hosts, strconv.Itoa(int(port.HostPort))) {
				r.ProblemWith(key.String(), "its hostPort %d is left out, as a program of its host listens there", port.HostPort)
				continue
			}
			only, _ := netip.ParseAddr(port.HostIP)
			if len(ips) > 0 && only.IsGlobalUnicast() && !slices.Contains(ips, only) {
				r.ProblemWith(key.String(), "its hostPort %d is left out, as its Node lacks the address %v", port.HostPort, only)
			}
			for _, ip := range ips {
				own := slices.IndexFunc(p.IPs, func(own netip.Addr) bool { return own.Is4() == ip.Is4() })
				if own < 0 || only.IsValid() && only != ip && only != netip.PrefixFrom(ip, 0).Masked().Addr() {
					continue
				}
				entry := admit.Entry{Protocol: port.Protocol, At: netip.AddrPortFrom(ip, port.HostPort)}
				if taken.Has(r, entry) || taken.Has(r, entry.Anywhere()) {
					r.ProblemWith(key.String(), "its hostPort %d is left out, as a Service has it", port.HostPort)
					continue
				}
				bids.Emit(r, entry, HostPort{
					Pod: key, To: netip.AddrPortFrom(p.IPs[own], port.ContainerPort), created: p.Created, node: p.Node,
				})
			}
		}
	})
	rivals := derive.Merge(bids, func(_ admit.Entry, all []HostPort) ([]HostPort, error) {
		return slices.SortedFunc(slices.Values(all), HostPort.Compare), nil
	})
	return derive.Map(rivals, "hostPort in force", func(r *derive.Run, entry admit.Entry, all []HostPort) (HostPort, bool) {
		for _, later := range all[1:] {
			// Two hosts may have one address, as on Docker's bridge.
			if later.Pod != all[0].Pod && later.node == all[0].node {
				r.ProblemWith(later.Pod.String(), "its hostPort %d is left out, as an older Pod has it", entry.At.Port())
			}
		}
		return all[0], true
	})
}
