package network

import (
	"cmp"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A NameClaim ranks by its fields: one that is in force first, and then the older.
type NameClaim struct {
	IsNew bool
	status.Seniority
}

func (n NameClaim) Compare(other NameClaim) int {
	return cmp.Or(derive.Rank(n.IsNew)-derive.Rank(other.IsNew), n.CompareAge(other.Seniority))
}

func FirstClaim(_ string, claims []NameClaim) (objects.Key, error) { return claims[0].Key, nil }

func portNamesOf(subnet string, l *objects.Layout) (names []string) {
	if l.IsRouted() {
		names = append(names, subnet+"-"+l.Vpc, l.Vpc+"-"+subnet)
	}
	if l.Vlan != "" || !objects.IsOwnProvider(l.Provider) {
		names = append(names, owned.LocalnetOf(subnet))
	}
	return names
}

// declarePortOwners shares out the names among the operator's objects.
func (sn *Subnets) declarePortOwners(proposals *derive.Table[string, proposal]) {
	claims := derive.NewCollector[string, NameClaim](sn.engine, "name of a port")
	derive.Each(proposals, "names of a Subnet's ports", func(r *derive.Run, subnet string, p proposal) {
		for _, l := range []*objects.Layout{p.current, p.wanted} {
			if l == nil {
				continue
			}
			for _, name := range portNamesOf(subnet, l) {
				claims.Emit(r, name, NameClaim{l != p.current, status.Seniority{Key: objects.KindSubnet.Named(subnet), Created: p.created}})
			}
		}
	})
	derive.Each(sn.vpcs, "names of a Vpc's ports", func(r *derive.Run, vpc string, v *objects.Vpc) {
		own := status.Seniority{Key: v.Key(), Created: v.Created}
		for _, p := range v.Spec.Peerings {
			claims.Emit(r, vpc+"-"+p.RemoteVpc, NameClaim{!slices.Contains(v.Status.Peerings, p.RemoteVpc), own})
		}
		for _, subnet := range v.Externals() {
			claims.Emit(r, vpc+"-"+endpoint.ExternalPortOf(vpc, subnet).Side, NameClaim{len(v.Status.ExternalIPs) == 0, own})
		}
	})
	derive.Each(sn.nodes, "name of a Node's port", func(r *derive.Run, _ string, n *objects.Node) {
		_, hasPort := n.Port()
		claims.Emit(r, n.PortName(), NameClaim{!hasPort, status.Seniority{Key: n.Key(), Created: n.Created}})
	})
	sn.PortOwners = derive.Merge(claims, FirstClaim)
}

func CheckOwner(r *derive.Run, owners *derive.Table[string, objects.Key], port string, claimant objects.Key) status.Refusal {
	if owner, ok := owners.Get(r, port); ok && owner != claimant {
		return status.Refuse(objects.ReasonConflict, "its port would have the name %s, which belongs to the %v", port, owner)
	}
	return status.Refusal{}
}

func (sn *Subnets) checkPortNames(r *derive.Run, subnet string, l *objects.Layout) (refused status.Refusal) {
	names := portNamesOf(subnet, l)
	if l.IsRouted() && names[0] == names[1] {
		return status.Refuse(objects.ReasonConflict, "both ends of its link to the router would have the name %s", names[0])
	}
	for _, name := range names {
		refused = cmp.Or(refused, CheckOwner(r, sn.PortOwners, name, objects.KindSubnet.Named(subnet)))
	}
	return refused
}

func (sn *Subnets) checkPeeringNames(r *derive.Run, vpc, remote string) status.Refusal {
	return cmp.Or(
		CheckOwner(r, sn.PortOwners, vpc+"-"+remote, objects.KindVpc.Named(vpc)),
		CheckOwner(r, sn.PortOwners, remote+"-"+vpc, objects.KindVpc.Named(remote)))
}
