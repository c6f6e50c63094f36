package controller

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// inSets matches an address in a pair of address sets, such as those that northd makes of a group.
func inSets(field func(lflow.Family) lflow.IPField, name string) lflow.Match {
	v4, _ := field(lflow.IPv4).InSet(name + "_ip4")
	v6, _ := field(lflow.IPv6).InSet(name + "_ip6")
	return lflow.Or(v4, v6)
}

func nodeSetName(selector objects.Selector) string { return nameFor("kiln_nodes_", textOf(selector)) }

func setFor(name string, ip netip.Addr) string {
	return name + lflow.Pick(lflow.FamilyOf(ip), "_ip4", "_ip6")
}

func (c *controller) askForNodes(r *derive.Run, selector objects.Selector) {
	name := nodeSetName(selector)
	c.nodeAskers.Add(r, derive.Pair[query, string]{Left: c.nodeSets.ask(r, "", selector), Right: name})
	c.addNetworks(r, name, defaultVpc)
}

// addAddresses makes the set even if it is empty, so that a match can name it.
func (c *controller) addAddresses(r *derive.Run, set string, owner objects.Key, addresses ...string) {
	c.addressSets.Want(r, set, nb.AddressSetTable.Name.Is(set), externalIDs.Is(ownedBy(owner)))
	for _, address := range addresses {
		c.setMembers.Add(r, c.addressSets.Ref(r, set), address)
	}
}

// addNetworks is addAddresses for a pair of sets.
func (c *controller) addNetworks(r *derive.Run, name string, owner objects.Key, networks ...netip.Prefix) {
	c.addAddresses(r, name+"_ip4", owner)
	c.addAddresses(r, name+"_ip6", owner)
	for _, network := range networks {
		c.setMembers.Add(r, c.addressSets.Ref(r, setFor(name, network.Addr())), network.String())
	}
}

func (c *controller) declareNodeSets() {
	c.declareHostBlocks()
	eachMatch(c.nodeAskers, resolve(c.nodeSets, c.hostLabels), "Node's addresses", func(r *derive.Run, name, node string) {
		h, _ := c.hostAddresses.Get(r, node)
		for _, ip := range slices.Concat(h.hops, h.own) {
			c.addAddresses(r, setFor(name, ip), defaultVpc, ip.String())
		}
	})
}
