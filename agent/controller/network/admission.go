// Package network decides which Subnets are in force, and makes the routers and switches of Vpcs and Subnets.
package network

import (
	"cmp"
	"net/netip"
	"reflect"
	"slices"
	"time"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/underlay"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/datapath/ether"
)

// A proposal is the addressing that a Subnet has, and the one that it asks for.
type proposal struct {
	// Either is nil if there is none that is valid.
	current, wanted *objects.Layout
	fault           string
	created         time.Time
	// changesMTU is false if the operator accepts that running Pods keep theirs.
	changesMTU bool
}

func (p proposal) isChange() bool {
	return p.wanted != nil && (p.changesMTU || !reflect.DeepEqual(p.current, p.wanted))
}

// A Verdict is the addressing that the network is built from, which may be nil,
// and why it is not what the spec says.
type Verdict struct {
	Layout *objects.Layout
	status.Refusal
}

// Subnets is those that are in force, and in what form.
type Subnets struct {
	Verdicts *derive.Table[string, Verdict]
	// Layouts holds the Subnets that are in force.
	Layouts *derive.Table[string, *objects.Layout]
	InVpc   *derive.Index[string, string, *objects.Layout]
	// Blocks holds their networks and gateways. Which addresses of those a zone may give is in taken.
	Blocks *derive.Table[string, []objects.Block]
	// Specs holds the spec in force of each Subnet, or else the one that it asks for.
	Specs *derive.Table[string, objects.SubnetSpec]
	// FormerNetworks holds those whose masks a Subnet's Pods may still have.
	FormerNetworks *derive.Table[string, []netip.Prefix]
	Networks       admit.Networks
	// Users finds the clients that have an address in a Subnet.
	Users *derive.Index[string, objects.Key, endpoint.Allocation]
	// PortOwners has the owner of each name that an operator's object gives a port.
	PortOwners   *derive.Table[string, objects.Key]
	proposals    *derive.Table[string, proposal]
	siblings     *derive.Index[string, derive.Pair[string, string], struct{}]
	places       places
	gatewayMACs  *derive.Table[string, ether.MAC]
	harms        *derive.Table[string, string]
	heldLinks    *derive.Table[string, []PeeringLink]
	isVpcClosing *derive.Table[string, bool]
	reserved     reservedNetworks

	engine        *derive.Engine
	site          site.Site
	hasRuntime    bool
	serviceCIDR   []netip.Prefix
	vpcs          *derive.Table[string, *objects.Vpc]
	subnetObjects *derive.Table[string, *objects.Subnet]
	nodes         *derive.Table[string, *objects.Node]
	services      *derive.Table[objects.Key, *objects.Service]
	vlans         *underlay.Vlans
	endpoints     *endpoint.Endpoints
}

// Admit decides which Subnets are in force, and in what form. An
// edit that cannot be taken leaves the whole Subnet as it was.
func Admit(engine *derive.Engine, site site.Site, hasRuntime bool, serviceCIDR []netip.Prefix, vpcs *derive.Table[string, *objects.Vpc],
	subnetObjects *derive.Table[string, *objects.Subnet], nodes *derive.Table[string, *objects.Node],
	services *derive.Table[objects.Key, *objects.Service], vlans *underlay.Vlans, endpoints *endpoint.Endpoints,
) *Subnets {
	sn := &Subnets{
		engine: engine, site: site, hasRuntime: hasRuntime, serviceCIDR: serviceCIDR, vpcs: vpcs, subnetObjects: subnetObjects,
		nodes: nodes, services: services, vlans: vlans, endpoints: endpoints,
	}
	sn.declareGatewayMACs()
	members := derive.NewSet[derive.Pair[string, string]](sn.engine, "Subnet of a Vpc")
	proposals := derive.Map(sn.subnetObjects, "proposal", func(r *derive.Run, name string, s *objects.Subnet) (proposal, bool) {
		p := proposal{created: s.Created}
		if layout, ok := s.InForce(); ok {
			p.current = &layout
			members.Add(r, derive.Pair[string, string]{Left: layout.Vpc, Right: name})
		}
		if !s.HasValidSpec() {
			p.fault = s.Rejection.Cause
			return p, true
		}
		layout, _ := s.Spec.Layout()
		p.wanted = &layout
		mayMix := name == objects.JoinSubnet || s.Annotations[objects.AnnotationMixedMTU] == "true"
		p.changesMTU = p.current != nil && !mayMix && s.Spec.MTU != s.Accepted().MTU
		members.Add(r, derive.Pair[string, string]{Left: layout.Vpc, Right: name})
		return p, true
	})
	sn.declarePortOwners(proposals)
	sn.Users = derive.NewIndex(sn.endpoints.Allocations, func(_ objects.Key, h endpoint.Allocation) (string, bool) {
		return h.Subnet, true
	})
	sn.proposals = proposals
	sn.siblings = derive.ByLeft(derive.Distinct(members))
	sn.places = newPlaces(sn.engine, proposals)
	sn.harms = sn.declareHarms(proposals)
	sn.reserved = sn.declareReserved()
	sn.heldLinks = sn.findHeldLinks()
	sn.isVpcClosing = derive.Map(sn.vpcs, "Vpc is closing", func(_ *derive.Run, _ string, v *objects.Vpc) (bool, bool) {
		return v.Terminating(), true
	})
	sn.Verdicts = derive.Map(proposals, "verdict", func(r *derive.Run, name string, p proposal) (Verdict, bool) {
		return sn.admit(r, name, p), true
	})
	sn.Layouts = derive.Map(sn.Verdicts, "layout", func(_ *derive.Run, _ string, v Verdict) (*objects.Layout, bool) {
		return v.Layout, v.Layout != nil
	})
	sn.Blocks = derive.Map(sn.Layouts, "segment", func(_ *derive.Run, _ string, l *objects.Layout) ([]objects.Block, bool) {
		return l.Blocks, true
	})
	sn.InVpc = derive.NewIndex(sn.Layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Vpc, true })
	sn.Specs = derive.Map(sn.subnetObjects, "spec", func(r *derive.Run, name string, s *objects.Subnet) (objects.SubnetSpec, bool) {
		p := proposals.OrZero(r, name)
		v := sn.Verdicts.OrZero(r, name)
		if v.Layout != nil && (p.wanted == nil || p.isChange() && v.IsRefused()) {
			return s.Accepted(), true
		}
		return s.Spec, true
	})
	sn.declareFormerNetworks()
	sn.Networks = admit.NewNetworks(sn.engine, sn.Layouts, sn.nodes)
	return sn
}

func (sn *Subnets) admit(r *derive.Run, name string, p proposal) Verdict {
	if !sn.site.Decides {
		return Verdict{Layout: p.current, Refusal: status.Refuse(objects.ReasonInvalid, "the manager has not accepted it: see its status")}
	}
	refused := sn.checkEdit(r, name, p)
	if p.isChange() && !refused.IsRefused() {
		return Verdict{Layout: p.wanted}
	}
	if p.current == nil {
		return Verdict{Refusal: refused}
	}
	// Two that share a port would join their Vpcs, so the later goes even if it is in force.
	if clash := sn.checkPortNames(r, name, p.current); clash.IsRefused() {
		return Verdict{Refusal: clash}
	}
	// A Node may come after the Subnet that it is in. The hosts then keep their own way, and the Pods theirs.
	clash, isVital := sn.reserved.check(r, p.current)
	if isVital && sn.Users.Count(r, name) == 0 {
		return Verdict{Refusal: cmp.Or(refused, clash)}
	}
	return Verdict{p.current, cmp.Or(refused, clash)}
}

func (sn *Subnets) checkEdit(r *derive.Run, name string, p proposal) status.Refusal {
	if p.wanted == nil {
		return status.Refuse(objects.ReasonInvalid, "%s", p.fault)
	}
	closing, exists := sn.isVpcClosing.Get(r, p.wanted.Vpc)
	if !exists || closing && (p.current == nil || p.current.Vpc != p.wanted.Vpc) {
		return status.Refuse(objects.ReasonVpcNotFound, "there is no Vpc %s", p.wanted.Vpc)
	}
	if _, isWired := sn.vlans.WireOf(r, p.wanted); p.wanted.Vlan != "" && !isWired {
		return status.Refuse(objects.ReasonVlanNotFound, "no Vlan %s is in force", p.wanted.Vlan)
	}
	if !p.isChange() {
		return status.Refusal{}
	}
	if harm, ok := sn.harms.Get(r, name); ok {
		return status.Refuse(objects.ReasonInUse, "%s", harm)
	}
	for _, sibling := range sn.places.near(r, p.wanted) {
		other := sn.proposals.OrZero(r, sibling)
		isFirst := cmp.Or(other.created.Compare(p.created), cmp.Compare(sibling, name)) < 0
		if sibling != name && (overlap(p.wanted, other.current) || isFirst && overlap(p.wanted, other.wanted)) {
			return status.Refuse(objects.ReasonOverlap, "it overlaps the Subnet %s", sibling)
		}
	}
	clash, _ := sn.reserved.check(r, p.wanted)
	return cmp.Or(sn.checkPortNames(r, name, p.wanted), clash, sn.checkLinks(r, p), sn.checkJoin(r, name, p))
}

func overlap(a, b *objects.Layout) bool {
	return b != nil && a.Vpc == b.Vpc && (a.Vlan == b.Vlan || a.IsRouted() && b.IsRouted()) && slices.ContainsFunc(a.Blocks,
		func(x objects.Block) bool {
			y, ok := b.Block(x.CIDR.Addr())
			return ok && x.CIDR.Overlaps(y.CIDR)
		})
}

// IsPrivateWithWayOut reports whether a private Subnet has natOutgoing, where that has an effect.
func (sn *Subnets) IsPrivateWithWayOut(r *derive.Run, subnet string) bool {
	spec := sn.Specs.OrZero(r, subnet)
	l, isInForce := sn.Layouts.Get(r, subnet)
	if !isInForce || !spec.Private || !spec.NATOutgoing || subnet == objects.JoinSubnet {
		return false
	}
	if l.Vpc == objects.DefaultVpc {
		return l.LeadsOutByHosts()
	}
	v, exists := sn.vpcs.Get(r, l.Vpc)
	return exists && l.IsRouted() && len(v.Externals()) > 0
}
