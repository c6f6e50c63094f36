package service

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/address"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/nb"
)

// balancers writes load balancers, in one group for each Vpc that its Subnets share.
type balancers struct {
	// reserved holds what some host lets no Service have, and neededPorts the numbers among that.
	reserved    *derive.Table[admit.Entry, struct{}]
	neededPorts *derive.Table[admit.Entry, struct{}]
	nodesIn     *derive.Index[string, string, string]
	zoneOf      *derive.Table[string, string]

	engine         *derive.Engine
	feed           *feed.Feed
	site           site.Site
	vpcs           *derive.Table[string, *objects.Vpc]
	nodes          *derive.Table[string, *objects.Node]
	rows           *owned.Balancers
	groups         *owned.Groups
	subnets        *network.Subnets
	ports          *address.Ports
	hostsByAddress *derive.Index[netip.Addr, derive.Pair[netip.Addr, string], struct{}]
}

func newBalancers(engine *derive.Engine, feed *feed.Feed, site site.Site, vpcs *derive.Table[string, *objects.Vpc],
	nodes *derive.Table[string, *objects.Node], rows *owned.Balancers, groups *owned.Groups, subnets *network.Subnets,
	ports *address.Ports, hostsByAddress *derive.Index[netip.Addr, derive.Pair[netip.Addr, string], struct{}],
) *balancers {
	b := &balancers{
		engine: engine, feed: feed, site: site, vpcs: vpcs, nodes: nodes, rows: rows, groups: groups, subnets: subnets,
		ports: ports, hostsByAddress: hostsByAddress,
	}
	b.declare()
	return b
}

func (b *balancers) declare() {
	derive.Each(b.vpcs, "group of load balancers", func(r *derive.Run, name string, _ *objects.Vpc) {
		b.rows.AddGroup(r, name)
		if name == objects.DefaultVpc {
			b.rows.AddGroup(r, owned.OuterGroup)
		}
	})
	derive.Each(b.subnets.Layouts, "Subnet's load balancers", func(r *derive.Run, name string, l *objects.Layout) {
		// Where a host would translate instead, the Pod's policies would not see the backend.
		isBehindHosts := l.Vpc == objects.DefaultVpc && l.LeadsOutByHosts()
		if spec := b.subnets.Specs.OrZero(r, name); spec.EnableLB == nil || *spec.EnableLB || isBehindHosts {
			b.rows.AddGroupTo(r, name, l.Vpc)
		}
		if isBehindHosts && name != objects.JoinSubnet {
			b.rows.AddGroupTo(r, name, owned.OuterGroup)
		}
	})
	reserved := derive.NewSet[admit.Entry](b.engine, "reserved by a host")
	ports := derive.NewSet[admit.Entry](b.engine, "port that a host needs")
	b.zoneOf = derive.Map(b.nodes, "Node's zone and needs", func(r *derive.Run, _ string, n *objects.Node) (string, bool) {
		for _, entry := range admit.ParseEntries(n.Annotations[objects.AnnotationReserved]) {
			reserved.Add(r, entry)
			ports.Add(r, entry.Anywhere())
		}
		return n.Labels[objects.ZoneLabel], true
	})
	b.reserved = derive.Distinct(reserved)
	b.neededPorts = derive.Distinct(ports)
	b.nodesIn = derive.NewIndex(b.zoneOf, func(_, zone string) (string, bool) { return zone, zone != "" })
}

// isReserved reports whether hosts leave an address and port out, so that Pods must reach what is there too.
func (b *balancers) isReserved(r *derive.Run, entry admit.Entry) bool {
	ip := entry.At.Addr()
	if b.reserved.Has(r, entry) || b.reserved.Has(r, admit.Entry{At: netip.AddrPortFrom(ip, 0)}) {
		return true
	}
	return b.reserved.Has(r, entry.Anywhere()) && b.hostsByAddress.Count(r, ip) > 0
}

// A Service has a load balancer for each protocol and kind of address, and one more for each site that has backends of its own.
type balancerPlace struct {
	protocol, kind string
	balance.Site
}

// The kinds of address, as they are in a load balancer's name.
const clusterKind, externalKind, nodePortKind = "", "+external", "+node-ports"

type balancerContent struct {
	vips map[string]string
	// chosen has the backends of each of vips.
	chosen   [][]feed.Backend
	draining []string
	// drops means that it has no backend only for lack of one at the client's site.
	drops bool
}

type balancerSet map[balancerPlace]*balancerContent

func (s balancerSet) put(place balancerPlace, p balance.Port, vip netip.AddrPort, chosen []feed.Backend) {
	if s[place] == nil {
		s[place] = &balancerContent{vips: map[string]string{}}
	}
	content := s[place]
	content.vips[vip.String()] = strings.Join(owned.Texts(balance.Addresses(chosen)), ",")
	content.chosen = append(content.chosen, chosen)
	content.drops = content.drops || len(chosen) == 0 && len(p.Backends) > 0
	for _, backend := range p.Backends {
		if backend.Terminating && p.Protocol == "UDP" {
			content.draining = append(content.draining, backend.Address.String())
		}
	}
}

func (b *balancers) add(r *derive.Run, key objects.Key, vpc string, ports []balance.Port, probes probing) {
	set := balancerSet{}
	hasHostAddress := false
	for _, p := range ports {
		p.Backends = slices.DeleteFunc(p.Backends, func(each feed.Backend) bool { return probes.leavesOut(each, p.Protocol) })
		b.spread(r, set, p, clusterKind, p.Cluster, p.Inside)
		for _, at := range slices.Concat(p.Open, p.Guarded) {
			if !b.isReserved(r, admit.Entry{Protocol: p.Protocol, At: at}) {
				b.spread(r, set, p, externalKind, at, p.Near)
				hasHostAddress = hasHostAddress || b.hostsByAddress.Count(r, at.Addr()) > 0
			}
		}
		standIn := admit.Entry{Protocol: p.Protocol, At: netip.AddrPortFrom(p.Cluster.Addr(), p.NodePort)}
		if p.NodePort != 0 && !b.neededPorts.Has(r, standIn.Anywhere()) {
			b.spread(r, set, p, nodePortKind, standIn.At, p.Near)
		}
	}
	b.guardSources(r, key, ports)
	for place, content := range set {
		name, group := key.Path()+"/"+place.protocol+place.kind, owned.OuterGroup
		options := map[string]string{"reject": fmt.Sprint(!content.drops)}
		if place.kind == clusterKind {
			group = vpc
		}
		if place.kind == nodePortKind {
			options[balance.AtHostsOption] = "true"
		}
		if place.kind == externalKind && hasHostAddress {
			options[balance.SharedOption] = "true"
		}
		if ports[0].Affinity > 0 {
			options["affinity_timeout"] = fmt.Sprint(ports[0].Affinity)
		}
		slices.Sort(content.draining)
		if len(content.draining) > 0 {
			options[balance.DrainingOption] = strings.Join(slices.Compact(content.draining), ",")
		}
		if place.Node != "" {
			name += "/" + place.Node
			options[balance.ResidentOption] = portOfNode(place.Node)
		} else if place.Zone != "" {
			name += "/zone=" + place.Zone
			options[balance.ResidentsOption] = b.portsIn(r, place.Zone)
		}
		row := owned.Balancer{Owner: key, Name: name, Protocol: place.protocol, VIPs: content.vips, Options: options}
		if place.protocol != "sctp" {
			row.Probes = probes.of(content.chosen)
		}
		b.rows.AddProbing(r, row)
		b.rows.AddToGroup(r, group, name)
	}
}

func portOfNode(name string) string {
	return (&objects.Node{Meta: objects.Meta{Name: name}}).PortName()
}

func (b *balancers) portsIn(r *derive.Run, zone string) string {
	var ports []string
	for _, node := range b.nodesIn.Keys(r, zone) {
		ports = append(ports, portOfNode(node))
	}
	return strings.Join(ports, ",")
}

// spread gives one address its backends at each site.
func (b *balancers) spread(r *derive.Run, set balancerSet, p balance.Port, kind string, vip netip.AddrPort,
	choose func(balance.Site) []feed.Backend,
) {
	siteOf := func(node string) balance.Site {
		zone := b.zoneOf.OrZero(r, node)
		return balance.Site{Node: node, Zone: zone}
	}
	place := balancerPlace{protocol: p.Protocol.Lower(), kind: kind}
	if !b.site.CoversAll() {
		set.put(place, p, vip, choose(siteOf(b.site.Node)))
		return
	}
	usual := choose(balance.Site{})
	set.put(place, p, vip, usual)
	addIfOther := func(at, site balance.Site, instead []feed.Backend) {
		if chosen := choose(site); !slices.Equal(balance.Addresses(chosen), balance.Addresses(instead)) {
			set.put(balancerPlace{protocol: place.protocol, kind: kind, Site: at}, p, vip, chosen)
		}
	}
	nodes, zones := p.Sites()
	for _, zone := range zones {
		if b.nodesIn.Count(r, zone) > 0 {
			addIfOther(balance.Site{Zone: zone}, balance.Site{Zone: zone}, usual)
		}
	}
	for _, node := range nodes {
		if site := siteOf(node); b.zoneOf.Has(r, node) {
			addIfOther(balance.Site{Node: node}, site, choose(balance.Site{Zone: site.Zone}))
		}
	}
}

// guardSources holds Pods to loadBalancerSourceRanges, before their switch translates.
// All ports of an address share its ACLs, so ports and ranges add up instead of multiplying.
func (b *balancers) guardSources(r *derive.Run, service objects.Key, ports []balance.Port) {
	type guarded struct {
		ip       netip.Addr
		protocol objects.Protocol
	}
	numbers := map[guarded][]uint64{}
	sources := map[netip.Addr][]netip.Prefix{}
	for _, p := range ports {
		for _, at := range p.Guarded {
			key := guarded{ip: at.Addr(), protocol: p.Protocol}
			numbers[key] = append(numbers[key], uint64(at.Port()))
			sources[at.Addr()] = p.Sources
		}
	}
	add := func(action string, priority int64, match lflow.Match) {
		b.groups.AddPortGroup(r, owned.AllPods, objects.DefaultVpc)
		b.groups.AddACL(r, owned.AllPods, service, owned.ACL{
			Direction: nb.ACLDirectionFromLport, Action: action, Tier: objects.GuardTier, Priority: priority,
			Match: match, Rule: "loadBalancerSourceRanges",
		})
	}
	for key, list := range numbers {
		family := lflow.FamilyOf(key.ip)
		_, _, port := lflow.Transport(of.ProtocolNamed(key.protocol.Lower()))
		dialled := lflow.And(family.Dst().Is(key.ip), port.In(list...))
		add(nb.ACLActionDrop, owned.GuardOtherSources, dialled)
		if admitted := sources[key.ip]; len(admitted) > 0 {
			add(nb.ACLActionPass, owned.GuardSourceRanges, lflow.And(dialled, family.Src().In(admitted...)))
		}
	}
}

func (b *balancers) declareHostPorts(verdicts *derive.Table[objects.Key, admit.Verdict]) {
	publishers := derive.Map(balance.Publishers(b.feed, ""), "Pod with hostPorts",
		func(r *derive.Run, key objects.Key, p balance.Publisher) (balance.Publisher, bool) {
			m, hasPort := b.ports.FirstMemberOf(r, key)
			if !hasPort {
				return p, false
			}
			if m.Vpc != objects.DefaultVpc {
				r.Problem("its hostPorts are not served, as hosts have no way into the Vpc %s", m.Vpc)
			}
			p.IPs = m.IPs
			return p, m.Vpc == objects.DefaultVpc && m.IsRouted
		})
	derive.Each(balance.HostPorts(b.engine, publishers, b.nodes, verdicts), "hostPort's load balancer",
		func(r *derive.Run, entry admit.Entry, p balance.HostPort) {
			if b.isReserved(r, entry) || b.reserved.Has(r, entry.Anywhere()) {
				return
			}
			protocol := entry.Protocol.Lower()
			name := fmt.Sprintf("%s/%s+%v", p.Pod.Path(), protocol, entry.At)
			vips := map[string]string{entry.At.String(): p.To.String()}
			b.rows.Add(r, p.Pod, owned.OuterGroup, name, protocol, vips, map[string]string{balance.SharedOption: "true"})
		})
}
