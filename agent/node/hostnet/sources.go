package hostnet

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
	"kiln/datapath/nft"
)

const sctp = 132

// declareSources sees to it that only what the host itself sends reaches a Pod from the host's address.
func (n *rules) declareSources(nodes *derive.Table[string, *objects.Node]) {
	n.hiding = derive.Map(nodes, "Node that hides clients", func(_ *derive.Run, _ string, other *objects.Node) (struct{}, bool) {
		return struct{}{}, other.Annotations[objects.AnnotationChassis] != "" && other.Annotations[objects.AnnotationKeepsClients] == ""
	})
	n.ownPods = feed.Select(n.feed, func(object objects.Object) (objects.Port, bool) {
		pod := object.(*objects.Pod)
		if pod.Spec.NodeName != n.node {
			return objects.Port{}, false
		}
		return pod.Port()
	}, objects.KindPod)
	derive.Each(n.ownPods, "Pod that may dial itself", func(r *derive.Run, _ objects.Key, port objects.Port) {
		for _, ip := range port.IPs() {
			n.wantedItems.Emit(r, selfSet.Ends(ip, ip), nft.Content{})
		}
	})
	derive.Each(rows.Once(n.engine), "sources", func(r *derive.Run, _ rows.Only, _ struct{}) {
		inward := append([]nft.Rule{{nft.FromLocal, nft.IsRedirected, nft.Masquerade}, {nft.FromLocal, nft.Accept}},
			lookUp(selfSet, nft.Masquerade)...)
		if n.hiding.Has(r, n.node) {
			inward = append(inward, lookUp(clusterIPSet, nft.Masquerade)...)
		} else {
			// Docker, portmap and kube-proxy would each put the host's address there.
			for _, family := range objects.Everywhere {
				inward = append(inward, nft.Rule{nft.KeepSource(family.Addr())})
			}
		}
		n.addChain(r, "inward_source", nft.Hook{}, inward...)

		var behindPorts []nft.Rule
		for _, protocol := range []uint8{reserved.TCP, reserved.UDP, sctp} {
			behindPorts = append(behindPorts, nft.Rule{nft.Protocol(protocol), nft.MasqueradeFrom(balance.FirstHidingPort)})
		}
		n.addChain(r, "impostors", nft.Hook{}, lookUp(overlaySet, nft.Drop)...)
		hide := lookUp(underlaySet, nft.Not(nft.FromLocal), nft.Goto("hide_behind_ports"))
		n.addChain(r, "hide", nft.Hook{}, append(hide, nft.Rule{nft.Masquerade})...)
		n.addChain(r, "hide_behind_ports", nft.Hook{}, behindPorts...)
	})
}
