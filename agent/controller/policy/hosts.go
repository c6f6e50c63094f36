package policy

import (
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/nb"
)

// isNotHidden leaves out the ports behind which a host hides others on a physical network.
var isNotHidden = func() lflow.Match {
	matches := []lflow.Match{lflow.IsICMP}
	for _, protocol := range []of.Protocol{of.TCP, of.UDP, of.SCTP} {
		_, port, _ := lflow.Transport(protocol)
		matches = append(matches, port.Between(0, balance.FirstHidingPort-1))
	}
	return lflow.Or(matches...)
}()

// hostACLs lets hosts reach their own Pods.
type hostACLs struct {
	site      site.Site
	groups    *owned.Groups
	members   *derive.Table[objects.Key, endpoint.Member]
	nodeHosts *hosts.Hosts
}

// declareHostACLs lets each host reach its own Pods, as the kubelet's probes must.
// A to-lport ACL is judged on the Pod's chassis, so one for each Node serves them all.
func declareHostACLs(site site.Site, groups *owned.Groups, members *derive.Table[objects.Key, endpoint.Member], nodeHosts *hosts.Hosts) {
	ha := &hostACLs{site: site, groups: groups, members: members, nodeHosts: nodeHosts}
	const name = owned.AllPods
	derive.Each(ha.members, "any Pod", func(r *derive.Run, key objects.Key, m endpoint.Member) {
		if key.Kind != objects.KindNode && m.Node != "" && m.Vpc == objects.DefaultVpc {
			ha.groups.AddPortGroup(r, name, objects.DefaultVpc)
			ha.groups.AddToGroup(r, name, m.Port)
		}
	})
	derive.Each(ha.nodeHosts.ByName, "own host", func(r *derive.Run, node string, h hosts.Host) {
		if !ha.site.Covers(node) {
			return
		}
		var from []lflow.Match
		for _, hop := range h.Hops {
			from = append(from, lflow.FamilyOf(hop).Src().Is(hop))
		}
		known := ha.nodeHosts.Addresses.OrZero(r, node)
		for _, ip := range known.Own {
			from = append(from, lflow.And(lflow.FamilyOf(ip).Src().Is(ip), isNotHidden))
		}
		ha.groups.AddPortGroup(r, name, objects.DefaultVpc)
		ha.groups.AddACL(r, name, objects.KindNode.Named(node), owned.ACL{
			Direction: nb.ACLDirectionToLport, Action: nb.ACLActionAllowRelated, Tier: objects.NamespaceTier, Priority: owned.HostAllow,
			Rule:  "a host may reach its own Pods",
			Match: lflow.And(lflow.IsChassisResident(h.Port), lflow.Or(from...)),
		})
	})
}
