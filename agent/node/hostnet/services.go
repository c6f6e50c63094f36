package hostnet

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/node/recorder"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
	"kiln/datapath/nft"
	of "kiln/datapath/openflow"
)

// A translation is one address and port that the host's own table translates.
type translation struct {
	owner objects.Key
	// targets are where a connection may stay.
	targets []netip.AddrPort
}

// A translationKey has the unspecified address of an IP family for a node port.
type translationKey = admit.Entry

// A frontend is one port of a Service, in one IP family.
type frontend struct {
	*rules
	balance.Port
	run  *derive.Run
	site balance.Site
	// shared has the chains that an earlier port of the Service has made.
	shared   map[string]bool
	isProbed bool
	// isLastHop means that backends behind a physical router see the client, where they can.
	isLastHop bool
}

// declareServices routes cluster addresses into ovn0, where the logical network balances them. For
// all other addresses the host chooses the backend, and leaves the client's address as it is.
func (n *rules) declareServices(nodes *derive.Table[string, *objects.Node]) {
	backends := feed.Backends(n.feed, feed.Read[*objects.EndpointSlice](n.feed, objects.KindEndpointSlice))
	checks := derive.NewCollector[uint16, healthCheck](n.engine, "health check")
	backed := derive.NewSet[translationKey](n.engine, "port with backends")
	n.wantedTranslations = derive.NewCollector[translationKey, translation](n.engine, "translation")
	zones := derive.Map(nodes, "own zone", func(_ *derive.Run, name string, own *objects.Node) (string, bool) {
		return own.Labels[objects.ZoneLabel], name == n.node
	})
	// The controller reports why a Service, or one of its addresses, is not in force.
	served := admit.OnHost(n.engine, n.feed)
	n.networks = served.Networks
	derive.Each(served.Requests, "Service", func(r *derive.Run, key objects.Key, q admit.Request) {
		verdict := served.Verdicts.OrZero(r, key)
		grant := served.Grants.OrZero(r, key)
		zone := zones.OrZero(r, n.node)
		backendsOf := func(port string) []feed.Backend {
			list := backends.OrZero(r, feed.ServicePort{Service: key, Name: port})
			return slices.DeleteFunc(slices.Clone(list), func(b feed.Backend) bool {
				_, isInSubnet := n.subnetOf(r, b.Address.Addr())
				return isInSubnet && grant.HasStrays
			})
		}
		ready := map[bool]map[netip.Addr]bool{true: {}, false: {}}
		site := balance.Site{Node: n.node, Zone: zone}
		shared := map[string]bool{}
		for _, p := range balance.Describe(q.Service, q.ClusterIPs, verdict, backendsOf) {
			if n.route(r, key, single(p.Cluster.Addr())) {
				frontend{rules: n, Port: p, run: r, site: site, shared: shared, isProbed: len(grant.Probed) > 0}.declare()
			}
			if len(p.Inside(site)) > 0 {
				backed.Add(r, translationKey{Protocol: p.Protocol, At: p.Cluster})
			}
			for _, b := range p.On(n.node) {
				if !b.Terminating {
					ready[b.Address.Addr().Is4()][b.Address.Addr()] = true
				}
			}
		}
		port := q.Service.Spec.HealthCheckNodePort
		if verdict.Has(admit.NodePort(objects.ServicePort{NodePort: port})) && n.isPortFree(r, key, reserved.TCP, port) {
			checks.Emit(r, port, healthCheck{key, max(len(ready[true]), len(ready[false]))})
		}
	})
	n.declareHostPorts(nodes, served.Verdicts)
	n.translations = derive.Unique(n.wantedTranslations)
	n.healthChecks = derive.Unique(checks)
	n.backed = derive.Distinct(backed)
}

func (n *rules) declareHostPorts(nodes *derive.Table[string, *objects.Node], verdicts *derive.Table[objects.Key, admit.Verdict]) {
	publishers := derive.Map(balance.Publishers(n.feed, n.node), "Pod with hostPorts",
		func(r *derive.Run, _ objects.Key, p balance.Publisher) (balance.Publisher, bool) {
			return p, n.inVpc.Has(r, p.Subnet)
		})
	derive.Each(balance.HostPorts(n.engine, publishers, nodes, verdicts), "hostPort",
		func(r *derive.Run, entry admit.Entry, p balance.HostPort) {
			f := frontend{rules: n, run: r, Port: balance.Port{
				Service: p.Pod, Name: entry.String(), Protocol: entry.Protocol, Backends: []feed.Backend{{Address: p.To, Node: n.node}},
			}}
			f.enter(hostPortMap, entry.At, f.chain("pod", f.choice(f.Backends, false)...))
		})
}

func (f frontend) declare() {
	f.wantedItems.Emit(f.run, clusterIPSet.Address(f.Cluster.Addr()), nft.Content{})
	f.wantedItems.Emit(f.run, clusterPortSet.Endpoint(f.protocol(), f.Cluster), nft.Content{})
	// The logical network would send a packet for a backend outside it back to this host.
	isOutside := func(b feed.Backend) bool { s, _ := f.subnetOf(f.run, b.Address.Addr()); return !s.isRouted }
	if inside := f.Inside(f.site); slices.ContainsFunc(inside, isOutside) {
		f.enter(serviceMap, f.Cluster, f.chain("own", f.choice(inside, true)...))
	}
	if !f.HasOuterAddresses() {
		return
	}
	targets := f.Near(f.site)
	if len(targets) == 0 || f.leavesChoiceToProbes(targets) {
		// There the connection is refused, or gets one of the Pods that the host cannot tell from strays or from failed ones.
		f.Backends = []feed.Backend{{Address: f.Cluster, Node: f.node}}
		f.IsLocalOutside, f.Affinity, targets = false, 0, f.Backends
	}
	entry := f.entryChain(targets)
	if f.NodePort != 0 && f.isPortFree(f.run, f.Service, f.protocol(), f.NodePort) {
		f.open(portMap, netip.AddrPortFrom(netip.PrefixFrom(f.Cluster.Addr(), 0).Masked().Addr(), f.NodePort), entry)
	}
	onUnderlay := f
	onUnderlay.isLastHop = true
	f.Open, onUnderlay.Open = f.splitByLastHop(f.Open)
	f.Guarded, onUnderlay.Guarded = f.splitByLastHop(f.Guarded)
	f.enterAddresses(entry)
	if len(onUnderlay.Open)+len(onUnderlay.Guarded) > 0 {
		onUnderlay.enterAddresses(onUnderlay.entryChain(targets))
	}
}

// leavesChoiceToProbes reports whether the cluster address, at which alone failed backends are known, would serve as well.
func (f frontend) leavesChoiceToProbes(targets []feed.Backend) bool {
	if !f.isProbed || f.IsLocalInside || f.IsLocalOutside {
		return false
	}
	return !slices.ContainsFunc(targets, func(b feed.Backend) bool {
		s, _ := f.subnetOf(f.run, b.Address.Addr())
		return !s.leadsOutByHosts
	})
}

func (f frontend) entryChain(targets []feed.Backend) string {
	entry := f.chain(f.variant("cluster"), f.choice(targets, true)...)
	if !f.IsLocalOutside {
		return entry
	}
	// What comes from the cluster itself may go to any backend.
	fromInside := []nft.Rule{{nft.In(portName), nft.Goto(entry)}, {nft.FromLocal, nft.Goto(entry)}}
	local := f.On(f.node)
	if len(local) == 0 {
		return f.chain(f.variant("local"), append(fromInside, f.drop(recorder.NoLocalBackend)...)...)
	}
	return f.chain(f.variant("local"), append(fromInside, f.choice(local, false)...)...)
}

func (f frontend) enterAddresses(entry string) {
	for _, at := range f.Open {
		f.enter(serviceMap, at, entry)
	}
	if len(f.Guarded) == 0 {
		return
	}
	entry = f.chain(f.variant("guard"), nft.Rule{nft.Jump(f.sourcesChain())}, nft.Rule{nft.Goto(entry)})
	for _, at := range f.Guarded {
		f.enter(serviceMap, at, entry)
	}
}

// sourcesChain returns the one that all of the Service's ports share in this IP family. It drops what is from none of the ranges.
func (f frontend) sourcesChain() string {
	f.Name = ""
	name := f.nameFor("sources")
	if f.shared[name] {
		return name
	}
	f.shared[name] = true
	var rules []nft.Rule
	for _, from := range f.Sources {
		rules = append(rules, nft.Rule{nft.From(from), nft.Return})
	}
	return f.chain("sources", append(rules, f.drop(recorder.OutsideSourceRanges)...)...)
}

func (f frontend) enter(set nft.Set, at netip.AddrPort, chain string) {
	if f.isEndpointFree(at) {
		f.open(set, at, chain)
	}
}

func (f frontend) open(set nft.Set, at netip.AddrPort, chain string) {
	f.wantedItems.Emit(f.run, set.Endpoint(f.protocol(), at), nft.Content{Verdict: nft.Goto(chain)})
	f.wantedTranslations.Emit(f.run, translationKey{Protocol: f.Protocol, At: at},
		translation{owner: f.Service, targets: balance.Addresses(f.Backends)})
}

func (f frontend) nameFor(purpose string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s %s %s %v", f.Service.Kind, f.Service.Path(), f.Name, f.Cluster.Addr()))
	return fmt.Sprintf("%s_%x", purpose, sum[:10])
}

func (f frontend) chain(purpose string, rules ...nft.Rule) string {
	name := f.nameFor(purpose)
	f.addChain(f.run, name, nft.Hook{}, rules...)
	return name
}

func (f frontend) protocol() uint8 { return uint8(of.ProtocolNamed(f.Protocol.Lower())) }

// choice returns the rules that pick a backend. With isAnywhere, those outside the logical network may be on other hosts.
func (f frontend) choice(backends []feed.Backend, isAnywhere bool) []nft.Rule {
	var recall, pick []nft.Rule
	for i, b := range backends {
		steps := nft.Rule{nft.Protocol(f.protocol()), nft.ConnectionMark.Set(translatedBit, translatedBit)}
		isLastHop := f.isLastHop && f.isLastHopOf(b)
		hides := !isLastHop && f.mustHide(b, isAnywhere)
		if hides {
			steps = append(steps, masqueradeLater...)
		}
		steps = append(steps, nft.DNAT(b.Address))
		if isLastHop {
			steps = f.hidingItself(b, steps)
		}
		if f.Affinity > 0 {
			backend := nameOfBackend(b)
			clients := nft.Set{Name: f.nameFor(fmt.Sprintf("clients_%s_%d", backend, f.Affinity)), By: nft.Source, Seconds: f.Affinity}
			clients = clients.For(b.Address.Addr())
			f.wantedItems.Emit(f.run, nft.Item{Set: clients}, nft.Content{})
			purpose := f.variant(fmt.Sprintf("to_%s_%t", backend, hides))
			steps = nft.Rule{nft.Goto(f.chain(purpose, nft.Rule{nft.Remember(clients)}, steps))}
			recall = append(recall, append(nft.Rule{nft.Lookup(clients)}, steps...))
		}
		pick = append(pick, append(nft.Rule{nft.OneIn(len(backends) - i)}, steps...))
	}
	return slices.Concat(recall, pick, []nft.Rule{{nft.Drop}})
}

func nameOfBackend(b feed.Backend) string {
	return fmt.Sprintf("%x_%d", b.Address.Addr().AsSlice(), b.Address.Port())
}

// mustHide reports whether a backend's answers would miss this host if it saw the client's address.
func (f frontend) mustHide(b feed.Backend, isAnywhere bool) bool {
	s, isPod := f.subnetOf(f.run, b.Address.Addr())
	if !s.leadsOutByHosts && b.Address != f.Cluster {
		return isPod || isAnywhere
	}
	if !f.hiding.Has(f.run, f.node) && !f.hiding.Has(f.run, b.Node) {
		return false
	}
	_, hasExit := f.senders.Get(f.run, b.Address.Addr())
	return isAnywhere || hasExit || s.IsCentralized()
}
