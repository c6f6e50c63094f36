package securitygroup

import (
	"cmp"
	"net/netip"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

type memberAddress struct {
	place
	ip        netip.Addr
	isVirtual bool
}

// members is what follows from the interfaces that name groups.
type members struct {
	// subnets and places hold those that have such a port here. addresses has those of other zones too.
	subnets   *derive.Table[string, struct{}]
	places    *derive.Table[place, struct{}]
	addresses *derive.Table[memberAddress, struct{}]
}

func (g *Groups) declareMembers(kindsInDoubt *derive.Input[objects.Kind, bool], farPods *derive.Table[objects.Key, endpoint.FarPod],
	ports *address.Ports,
) members {
	subnets := derive.NewSet[string](g.engine, "Subnet with a group's member")
	places := derive.NewSet[place](g.engine, "group with a member")
	addresses := derive.NewSet[memberAddress](g.engine, "address of a group's member")
	uses := derive.NewSet[use](g.engine, "group that an interface names")
	addAddresses := func(r *derive.Run, m endpoint.Member) {
		for _, name := range m.SecurityGroups {
			at := place{objects.KindSecurityGroup.Named(name), m.Vpc}
			for _, ip := range m.IPs {
				addresses.Add(r, memberAddress{place: at, ip: ip})
			}
			for _, ip := range m.Virtual {
				addresses.Add(r, memberAddress{place: at, ip: ip, isVirtual: true})
			}
		}
	}
	g.Faults = derive.Map(ports.Members, "groups' member", func(r *derive.Run, key objects.Key, m endpoint.Member) (status.Refusal, bool) {
		if len(m.SecurityGroups) == 0 {
			return status.Refusal{}, false
		}
		subnets.Add(r, m.Subnet)
		g.north.Groups.AddToGroup(r, closedGroup(m.Subnet), m.Port)
		admitted, fault := g.admit(r, key.Namespace, m.SecurityGroups)
		for _, group := range admitted {
			uses.Add(r, use{Left: group, Right: key})
		}
		if fault.IsRefused() {
			// While the groups cannot be listed, their rows stay as they were, with their ports.
			if kindsInDoubt.OrZero(r, objects.KindSecurityGroup) {
				return status.Refusal{}, false
			}
			g.shut(r, key, m, fault.Message)
			return status.Refuse(fault.Reason, "it is closed, as %s", fault.Message).At(objects.AnnotationSecurityGroups), true
		}
		for _, group := range admitted {
			places.Add(r, place{group, m.Vpc})
			g.north.Groups.AddToGroup(r, place{group, m.Vpc}.portGroup(), m.Port)
		}
		addAddresses(r, m)
		return status.Refusal{}, false
	})
	derive.Each(farPods, "far member of groups", func(r *derive.Run, key objects.Key, pod endpoint.FarPod) {
		if !pod.NamesSecurityGroups() {
			return
		}
		for _, m := range ports.MembersOf(r, key) {
			if _, fault := g.admit(r, key.Namespace, m.SecurityGroups); !fault.IsRefused() {
				addAddresses(r, m)
			}
		}
	})
	g.users = derive.ByLeft(derive.Distinct(uses))
	return members{subnets: derive.Distinct(subnets), places: derive.Distinct(places), addresses: derive.Distinct(addresses)}
}

// admit returns the groups that a namespace's Pod may join. One that it cannot have might drop what the others allow, and so is a fault.
func (g *Groups) admit(r *derive.Run, namespace string, names []string) (admitted []objects.Key, fault status.Refusal) {
	if len(names) > objects.MostGroupsOfAPort {
		return nil, status.Refuse(objects.ReasonInvalid, "it names more than %d groups", objects.MostGroupsOfAPort)
	}
	for _, name := range names {
		key := objects.KindSecurityGroup.Named(name)
		switch a, exists := g.kind.Specs.Get(r, key); {
		case !exists:
			fault = cmp.Or(fault, status.Refuse(objects.ReasonGroupNotFound, "no SecurityGroup %.253q is in force", name))
		case !a.Spec.Admits(namespace):
			fault = cmp.Or(fault, status.Refuse(objects.ReasonNotAllowed, "the %v is bound to other namespaces than %s", key, namespace))
		default:
			admitted = append(admitted, key)
		}
	}
	return admitted, fault
}

// shut closes a port ahead of all policies.
func (g *Groups) shut(r *derive.Run, owner objects.Key, m endpoint.Member, why string) {
	for direction, side := range sides {
		g.north.Switches.AddACL(r, m.Subnet, owner, owned.ACL{
			Direction: owned.ACLDirections[direction], Action: owned.ACLActions[objects.Deny], Tier: objects.GuardTier,
			Priority: owned.GuardClosed, Rule: why, Match: lflow.And(side.port.Is(m.Port), lflow.IsIP),
		})
	}
}

// declareAddresses fills the sets of those groups that some rule has for its other end.
func (g *Groups) declareAddresses(addresses *derive.Table[memberAddress, struct{}], remotes *derive.Table[remote, struct{}]) {
	derive.Each(remotes, "remote group", func(r *derive.Run, p remote, _ struct{}) {
		g.north.Groups.AddNetworks(r, p.addressSets(), objects.KindVpc.Named(p.vpc))
	})
	derive.Each(addresses, "address of a remote group", func(r *derive.Run, m memberAddress, _ struct{}) {
		for _, end := range []remote{{place: m.place}, {place: m.place, isDropped: true}} {
			if (end.isDropped || !m.isVirtual) && remotes.Has(r, end) {
				g.north.Groups.AddToSet(r, owned.SetFor(end.addressSets(), m.ip), m.ip.String())
			}
		}
	})
}
