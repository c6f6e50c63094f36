package hostnet

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/nft"
)

// masqueradeBit is in a packet's mark. Neither kube-proxy nor portmap uses it.
const masqueradeBit = 0x100000

// translatedBit, in a connection's mark, tells kiln's translations from those of other programs.
const translatedBit = 0x100000

const tableName, pinChain = "kiln", "own_ports"

var masqueradeLater = nft.Rule{nft.PacketMark.Set(masqueradeBit, masqueradeBit)}

var (
	nodeSet, clusterIPSet = nft.Set{Name: "nodes", By: nft.Destination}, nft.Set{Name: "cluster", By: nft.Destination}
	serviceMap, portMap   = nft.Set{Name: "services", By: nft.Endpoint, IsMap: true}, nft.Set{Name: "ports", By: nft.Port, IsMap: true}
	hostPortMap           = nft.Set{Name: "host_ports", By: nft.Endpoint, IsMap: true}
	// clusterPortSet has the ports of the cluster addresses, and selfSet each of the host's Pods as both ends.
	clusterPortSet, selfSet = nft.Set{Name: "cluster_ports", By: nft.Endpoint}, nft.Set{Name: "selves", By: nft.Ends}
	// These find a Pod's way out: its translation, and for an external route its next hop, in either direction.
	exitMap               = nft.Set{Name: "exits", By: nft.Source, IsMap: true}
	outwardMap, inwardMap = nft.Set{Name: "outward", By: nft.Source, IsMap: true}, nft.Set{Name: "inward", By: nft.Destination, IsMap: true}
	// These have the networks of the Subnets that are translated, that are only reached by tunnels, and that have a router of their own.
	translatedMap = nft.Set{Name: "translated", By: nft.Source, IsMap: true, OfNetworks: true}
	overlaySet    = nft.Set{Name: "overlays", By: nft.Source, OfNetworks: true}
	underlaySet   = nft.Set{Name: "underlays", By: nft.Destination, OfNetworks: true}
)

func newTable() *nft.Table {
	var sets []nft.Set
	for _, set := range []nft.Set{
		nodeSet, clusterIPSet, serviceMap, portMap, exitMap, outwardMap, inwardMap, hostSet, guardedSet, hybridMap,
		hostPortMap, clusterPortSet, selfSet, leasedSet, translatedMap, overlaySet, underlaySet, subnetOutMap, subnetInMap,
	} {
		sets = append(sets, set.Both()...)
	}
	return nft.NewTable(tableName, sets...)
}

// lookUp returns a rule for each IP family, with steps after the lookup.
func lookUp(set nft.Set, then ...nft.Step) (rules []nft.Rule) {
	for _, s := range set.Both() {
		rules = append(rules, append(nft.Rule{nft.Lookup(s)}, then...))
	}
	return rules
}

func (n *rules) addChain(r *derive.Run, name string, hook nft.Hook, rules ...nft.Rule) {
	n.wantedItems.Emit(r, nft.Item{Chain: name}, nft.Content{Hook: hook, Rules: rules})
}

// declareFrame puts its hooks just before those of iptables, so that kiln's translation is the one that counts.
func (n *rules) declareFrame() {
	derive.Each(rows.Once(n.engine), "frame", func(r *derive.Run, _ rows.Only, _ struct{}) {
		services := lookUp(serviceMap)
		for _, loopback := range []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")} {
			services = append(services, nft.Rule{nft.Not(nft.To(loopback)), nft.ToLocal, nft.Lookup(portMap.For(loopback.Addr()))})
		}
		services = append(services, lookUp(hostPortMap)...)
		for _, family := range objects.Everywhere {
			// The logical network translates cluster addresses, and not a kube-proxy's rules.
			services = append(services, nft.Rule{nft.Lookup(clusterIPSet.For(family.Addr())), nft.KeepDestination(family.Addr())})
		}
		services = append(services, nft.Rule{nft.Jump(pinChain)})
		n.addChain(r, "prerouting", nft.Hook{At: nft.Prerouting, Priority: -105, Translates: true}, services...)
		n.addChain(r, "output", nft.Hook{At: nft.Output, Priority: -105, Translates: true}, services...)
		n.addChain(r, "postrouting", nft.Hook{At: nft.Postrouting, Priority: 95, Translates: true},
			nft.Rule{nft.PacketMark.Is(masqueradeBit, masqueradeBit), nft.PacketMark.Set(masqueradeBit, 0), nft.Goto("hide")},
			nft.Rule{nft.Out(portName), nft.Goto("inward_source")},
			nft.Rule{nft.In(portName), nft.Not(nft.Out(hybridLink)), nft.Jump("egress")})
		n.addChain(r, "unknown_port", nft.Hook{}, append(lookUp(clusterPortSet, nft.Return), nft.Rule{nft.Reject})...)
		checks := append([]nft.Rule{{nft.Not(nft.IsNew), nft.Accept}}, lookUp(clusterIPSet, nft.Jump("unknown_port"))...)
		n.addChain(r, "check_output", nft.Hook{At: nft.Output, Priority: -5}, checks...)
		n.addChain(r, "check_forward", nft.Hook{At: nft.Forward, Priority: -5},
			append(checks, nft.Rule{nft.Not(nft.In(portName)), nft.Out(portName), nft.Goto("impostors")})...)
	})
}
