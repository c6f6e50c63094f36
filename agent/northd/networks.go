package northd

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/ovsdb"
)

// An attachment is one address of a router's port.
type attachment struct {
	// scope is the router, or zero in the copy by which those of all routers are found.
	scope   ovsdb.UUID
	address netip.Prefix
	port    ovsdb.UUID
}

type routerNetwork struct {
	scope   ovsdb.UUID
	network netip.Prefix
}

// declareNetworks lets a rule find the port for an address without reading all of a router's.
func (n *northd) declareNetworks() {
	all := derive.NewSet[attachment](n.engine, "router's network")
	lengths := derive.NewCollector[ovsdb.UUID, int](n.engine, "prefix length")
	derive.Each(n.routerPorts, "router's network", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		for _, scope := range []ovsdb.UUID{p.router, {}} {
			for _, address := range p.IPs {
				all.Add(r, attachment{scope, address, id})
				lengths.Emit(r, scope, address.Bits())
			}
		}
	})
	n.networks = derive.NewIndex(derive.Distinct(all), func(a attachment, _ struct{}) (routerNetwork, bool) {
		return routerNetwork{a.scope, a.address.Masked()}, true
	})
	n.prefixLengths = derive.Merge(lengths, func(_ ovsdb.UUID, list []int) ([]int, error) { return list, nil })
}

// attachmentsFor returns those on whose network an address is, the smallest network first.
func (n *northd) attachmentsFor(r *derive.Run, scope ovsdb.UUID, ip netip.Addr) (found []attachment) {
	lengths := n.prefixLengths.OrZero(r, scope)
	for _, bits := range slices.Backward(lengths) {
		if network, err := ip.Prefix(bits); err == nil {
			found = append(found, n.networks.Keys(r, routerNetwork{scope, network})...)
		}
	}
	return found
}
