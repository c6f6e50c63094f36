package podset

import (
	"slices"

	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

func NodeSetName(selector objects.Selector) string {
	return owned.NameFor("kiln_nodes_", objects.TextOf(selector))
}

func (ss *Sets) declareNodeSets() {
	ss.declareHostBlocks()
	match.EachMatch(derive.Distinct(ss.podRequests.nodeAskers), match.Resolve(ss.podRequests.nodeSets, ss.nodeHosts.Labels),
		"Node's addresses", func(r *derive.Run, name, node string) {
			h := ss.nodeHosts.Addresses.OrZero(r, node)
			for _, ip := range slices.Concat(h.Hops, h.Own) {
				ss.groups.AddAddresses(r, owned.SetFor(name, ip), owned.DefaultVpc, ip.String())
			}
		})
}
