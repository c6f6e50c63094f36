package migrate

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/trace"
	"kiln/datapath/ether"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A probe is the first packet of a connection. from and to are its ends in words.
type probe struct {
	trace.Query
	from, to string
	// port is the one that it is for, if it is for one.
	port string
	// isFromOwnHost means that the source is another address of the Node on which that port is.
	isFromOwnHost bool
	// stale is the balancer that it is for, if kiln would not have that.
	stale *balancer
}

// compare traces packets in each state of the network, of which the first is Kube-OVN's own.
func (p *Plan) compare(ctx context.Context, states []Databases, view objects.View, most int) error {
	// The second has the Northbound of the first.
	c := takeCensus(slices.Delete(slices.Clone(states), 1, 2), view)
	var networks []*trace.Network
	for _, state := range states {
		networks = append(networks, trace.NewNetwork(state.North, state.South))
	}
	balancers := c.balancers(states[0].North, states[len(states)-1].North)
	for _, b := range balancers {
		if b.isStale {
			p.differ(b.String(), "no Service or other object that kiln serves has it, so it goes")
		}
	}
	count := 0
	for range c.probes(balancers) {
		count++
	}
	if count > most {
		p.stop("the policies", "%d packets would have to be traced to show that none opens a Pod: allow that with --most-traces", count)
		return nil
	}
	reported := map[string]bool{}
	report := func(list *[]Finding, each probe, kind, message string) {
		subject := each.from + " to " + each.to
		if !reported[subject+kind] {
			reported[subject+kind] = true
			*list = append(*list, Finding{subject, describeService(each.Query) + " " + message})
		}
	}
	for each := range c.probes(balancers) {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		p.Traces++
		was := follow(networks[0], each)
		for _, network := range networks[1:] {
			switch now := follow(network, each); {
			case was.err != nil || now.err != nil:
				report(&p.Blockers, each, "unknown", fmt.Sprint("cannot be traced: ", cmp.Or(was.err, now.err)))
			case was.ports == "" && now.ports != "" && each.isFromOwnHost && follow(networks[0], each.fromJoin()).ports != "":
				p.differ("policies", "a Node reaches its own Pods from all of its addresses, and not only from that on join")
			case was.ports == "" && now.ports != "" && each.stale != nil:
				p.stopForStale(*each.stale)
			case was.ports == "" && now.ports != "":
				report(&p.Blockers, each, "opens", "would pass, and is now "+was.summary)
			case was.ports != "" && now.ports == "":
				report(&p.Closed, each, "closes", "passes now, and would be "+now.summary)
			case was.ports != now.ports && !each.isBalanced():
				report(&p.Closed, each, "moves", "leaves by "+was.ports+" now, and would leave by "+now.ports)
			}
		}
	}
	return nil
}

func (p *Plan) stopForStale(b balancer) {
	p.stop(b.String(), "no Service or other object that kiln serves has it, and packets that end there now would be routed on. "+
		"If it is stale, remove it with `ovn-nbctl lb-del %v %v`", b.row, b.at)
}

// fromJoin returns the packet as the host can send it today.
func (p probe) fromJoin() probe {
	p.Source = netip.Addr{}
	return p
}

func (p probe) isBalanced() bool { return strings.HasPrefix(p.to, balancerPrefix) }

const balancerPrefix = "the balancer "

func describeService(q trace.Query) string {
	if q.Protocol == 0 {
		return "a ping"
	}
	return fmt.Sprintf("%v port %d", q.Protocol, q.Port)
}

// A fate has the ports that get a packet, if any.
type fate struct {
	ports, summary string
	err            error
}

func follow(network *trace.Network, p probe) fate {
	result, err := network.Trace(p.Query)
	f := fate{err: err}
	var ports []string
	for _, path := range result.Paths {
		f.summary = path.Summary
		// kiln lets a Pod reach itself through a Service, which opens it to nobody.
		if path.Verdict == trace.Delivered && path.Port != p.From && (p.port == "" || path.Port == p.port) {
			ports = append(ports, path.Port)
		}
	}
	slices.Sort(ports)
	f.ports = strings.Join(slices.Compact(ports), ", ")
	return f
}

// servicesOf returns those that the rules of some workloads name, and one of each protocol that none does.
func servicesOf(ends ...*workload) []service {
	all := map[service]bool{}
	for _, w := range ends {
		maps.Copy(all, w.rules.services)
	}
	for _, protocol := range []of.Protocol{of.TCP, of.UDP, of.SCTP} {
		other := service{protocol, 61000}
		for all[other] {
			other.port--
		}
		all[other] = true
	}
	all[service{}] = true
	return slices.SortedFunc(maps.Keys(all), func(a, b service) int {
		return cmp.Or(cmp.Compare(a.protocol, b.protocol), cmp.Compare(a.port, b.port))
	})
}

// probes yields, for each class, packets to each other class, to and from hosts and the outside, and to the load balancers.
func (c *census) probes(balancers []balancer) iter.Seq[probe] {
	return func(yield func(probe) bool) {
		for _, class := range c.classes {
			w := class[0]
			var all []probe
			for _, other := range c.classes {
				if to := other[len(other)-1]; to != w {
					all = append(all, between(w, to, servicesOf(w, to))...)
				}
			}
			all = append(all, c.beyond(w)...)
			for _, b := range balancers {
				if hasFamily(w, b.at.Addr()) {
					q := trace.Query{From: w.port, To: b.at.Addr().String(), Protocol: b.protocol, Port: b.at.Port()}
					each := probe{Query: q, from: w.port, to: b.String()}
					if b.isStale {
						each.stale = &b
					}
					all = append(all, each)
				}
			}
			for _, each := range all {
				if !yield(each) {
					return
				}
			}
		}
	}
}

func hasFamily(w *workload, ip netip.Addr) bool {
	return slices.ContainsFunc(w.ips, func(own netip.Addr) bool { return own.Is4() == ip.Is4() })
}

func between(from, to *workload, services []service) (all []probe) {
	for _, ip := range to.ips {
		for _, s := range services {
			if hasFamily(from, ip) {
				q := trace.Query{From: from.port, To: ip.String(), Protocol: s.protocol, Port: s.port}
				all = append(all, probe{Query: q, from: from.port, to: to.port, port: to.port})
			}
		}
	}
	return all
}

// beyond returns the probes between a workload and its own host, another host, and the outside.
func (c *census) beyond(w *workload) (all []probe) {
	services := servicesOf(w)
	own := slices.IndexFunc(c.hosts, func(h *workload) bool { return h.chassis == w.chassis })
	other := slices.IndexFunc(c.hosts, func(h *workload) bool { return h.chassis != w.chassis })
	for _, at := range []int{own, other} {
		if at >= 0 {
			all = slices.Concat(all, between(w, c.hosts[at], services), between(c.hosts[at], w, services))
		}
	}
	for _, ip := range c.outsiders(w) {
		outsider := &workload{port: ip.String(), ips: []netip.Addr{ip}}
		for _, each := range between(w, outsider, services) {
			each.port = ""
			all = append(all, each)
		}
		if own < 0 || !hasFamily(c.hosts[own], ip) {
			continue
		}
		// A host forwards these.
		for _, each := range between(outsider, w, services) {
			each.From, each.Source = c.hosts[own].port, ip
			each.isFromOwnHost = slices.Contains(c.hosts[own].outer, ip)
			all = append(all, each)
		}
	}
	return all
}

type frontend struct {
	protocol of.Protocol
	at       netip.AddrPort
}

type balancer struct {
	frontend
	row      ovsdb.UUID
	backends string
	// isStale means that kiln would have no balancer there.
	isStale bool
}

func (b balancer) String() string { return balancerPrefix + b.at.String() }

func balancersIn(north *ovsdb.Snapshot) (all []balancer) {
	for row := range nb.LoadBalancerTable.All(north) {
		name, _ := row.Protocol()
		protocol := of.ProtocolNamed(cmp.Or(name, "tcp"))
		for text, backends := range row.VIPs().All() {
			at, err := netip.ParseAddrPort(text)
			if err == nil {
				all = append(all, balancer{frontend: frontend{protocol: protocol, at: at}, row: row.UUID(), backends: backends})
			}
		}
	}
	return all
}

// balancers returns one address for each class and port of backends, and each that is stale.
func (c *census) balancers(old, next *ovsdb.Snapshot) []balancer {
	kept := map[frontend]bool{}
	for _, b := range balancersIn(next) {
		kept[b.frontend] = true
	}
	var stale []balancer
	chosen := map[string]balancer{}
	for _, b := range balancersIn(old) {
		if b.backends == "" {
			continue
		}
		b.isStale = !kept[b.frontend]
		if b.isStale {
			stale = append(stale, b)
			continue
		}
		kinds := map[string]bool{}
		for _, text := range ether.SplitList(b.backends) {
			backend, _ := netip.ParseAddrPort(text)
			class := -1
			for _, w := range c.byIP[backend.Addr()] {
				class = c.classOf[w]
			}
			kinds[fmt.Sprint(class, backend.Port())] = true
		}
		key := fmt.Sprint(b.protocol, b.at.Addr().Is4(), slices.Sorted(maps.Keys(kinds)))
		if earlier, isChosen := chosen[key]; !isChosen || b.at.Compare(earlier.at) < 0 {
			chosen[key] = b
		}
	}
	return slices.AppendSeq(stale, maps.Values(chosen))
}
