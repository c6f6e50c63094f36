package controller

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// Ports of switches and routers share one space of names. These are made of the objects' names, which
// may have dots and dashes: the Vpc a with the Subnet b-c, and the Vpc a-b with c, both give a-b-c.

// A nameClaim ranks by its fields: one that is in force first, and then the older.
type nameClaim struct {
	isNew bool
	identity
}

func (n nameClaim) Compare(other nameClaim) int {
	return cmp.Or(rank(n.isNew)-rank(other.isNew), n.compare(other.identity))
}

func firstClaim(_ string, claims []nameClaim) (objects.Key, error) { return claims[0].key, nil }

func portNamesOf(subnet string, l *objects.Layout) (names []string) {
	if l.IsRouted() {
		names = append(names, subnet+"-"+l.Vpc, l.Vpc+"-"+subnet)
	}
	if l.Vlan != "" || !objects.IsOwnProvider(l.Provider) {
		names = append(names, localnetOf(subnet))
	}
	return names
}

// declarePortOwners shares out the names among the operator's objects.
func (c *controller) declarePortOwners(proposals *derive.Table[string, proposal]) {
	claims := derive.NewCollector[string, nameClaim](c.engine, "name of a port")
	derive.Each(proposals, "names of a Subnet's ports", func(r *derive.Run, subnet string, p proposal) {
		for _, l := range []*objects.Layout{p.current, p.wanted} {
			if l == nil {
				continue
			}
			for _, name := range portNamesOf(subnet, l) {
				claims.Emit(r, name, nameClaim{l != p.current, identity{objects.KindSubnet.Named(subnet), p.created}})
			}
		}
	})
	derive.Each(c.vpcs, "names of a Vpc's ports", func(r *derive.Run, vpc string, v *objects.Vpc) {
		own := identity{v.Key(), v.Created}
		for _, p := range v.Spec.Peerings {
			claims.Emit(r, vpc+"-"+p.RemoteVpc, nameClaim{!slices.Contains(v.Status.Peerings, p.RemoteVpc), own})
		}
		for _, subnet := range v.Externals() {
			claims.Emit(r, vpc+"-"+externalEnd(vpc, subnet).part, nameClaim{len(v.Status.ExternalIPs) == 0, own})
		}
	})
	derive.Each(c.nodes, "name of a Node's port", func(r *derive.Run, _ string, n *objects.Node) {
		_, hasPort := n.Port()
		claims.Emit(r, n.PortName(), nameClaim{!hasPort, identity{n.Key(), n.Created}})
	})
	c.portOwners = derive.Merge(claims, firstClaim)
}

func checkOwner(r *derive.Run, owners *derive.Table[string, objects.Key], port string, claimant objects.Key) refusal {
	if owner, ok := owners.Get(r, port); ok && owner != claimant {
		return refuse(objects.ReasonConflict, "its port would have the name %s, which belongs to the %v", port, owner)
	}
	return refusal{}
}

func (c *controller) checkPortNames(r *derive.Run, subnet string, l *objects.Layout) (refused refusal) {
	names := portNamesOf(subnet, l)
	if l.IsRouted() && names[0] == names[1] {
		return refuse(objects.ReasonConflict, "both ends of its link to the router would have the name %s", names[0])
	}
	for _, name := range names {
		refused = cmp.Or(refused, checkOwner(r, c.portOwners, name, objects.KindSubnet.Named(subnet)))
	}
	return refused
}

func (c *controller) checkPeeringNames(r *derive.Run, vpc, remote string) refusal {
	return cmp.Or(
		checkOwner(r, c.portOwners, vpc+"-"+remote, objects.KindVpc.Named(vpc)),
		checkOwner(r, c.portOwners, remote+"-"+vpc, objects.KindVpc.Named(remote)))
}

// declareClientNames returns a check that a client's port takes no other's name. Only a further
// interface, and a Pod with a dot in its name, can meet another client there. The one that runs stays.
func (c *controller) declareClientNames() func(*derive.Run, client) refusal {
	mayCollide := func(pod *objects.Pod) bool { return pod.Provider != "" || strings.Contains(pod.Name, ".") }
	claims := derive.NewCollector[string, nameClaim](c.engine, "name of a client's port")
	derive.Each(c.clients, "name of a client's port", func(r *derive.Run, key objects.Key, object client) {
		if pod, ok := object.(*objects.Pod); ok && mayCollide(pod) {
			h, _ := c.holdings.Get(r, key)
			claims.Emit(r, pod.PortName(), nameClaim{!h.isCertain(), identity{key, pod.Created}})
		}
	})
	owners := derive.Merge(claims, firstClaim)
	return func(r *derive.Run, object client) refusal {
		refused := checkOwner(r, c.portOwners, object.PortName(), object.Key())
		pod, isPod := object.(*objects.Pod)
		if !isPod || !mayCollide(pod) {
			return refused
		}
		if pod.Router != "" {
			refused = cmp.Or(refused, checkOwner(r, c.portOwners, routerPortOf(pod), objects.KindVpc.Named(pod.Router)))
		}
		return cmp.Or(refused, checkOwner(r, owners, pod.PortName(), pod.Key()))
	}
}
