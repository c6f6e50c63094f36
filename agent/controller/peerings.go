package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

// A peeringLink is a Vpc's end of a peering.
type peeringLink struct {
	remote string
	// own and far are the addresses of both ends.
	own, far []netip.Prefix
}

func (l peeringLink) networks() (networks []netip.Prefix) {
	for _, address := range l.own {
		networks = append(networks, address.Masked())
	}
	return networks
}

// peerings are a Vpc's links, and the first fault among those that it asks for.
type peerings struct {
	links []peeringLink
	refusal
}

// A peeringOffer is one side's half of a link.
type peeringOffer struct {
	peeringLink
	field string
	// isHeld means that the link works with these addresses already. An overlap then does not take it down.
	isHeld bool
	refusal
}

func (o peeringOffer) stands() bool { return o.reason == "" || o.isHeld }

func anyOverlap(a, b []netip.Prefix) bool {
	return slices.ContainsFunc(a, func(network netip.Prefix) bool { return slices.ContainsFunc(b, network.Overlaps) })
}

func offersOf(v *objects.Vpc) (offers []peeringOffer) {
	for i, p := range v.Spec.Peerings {
		addresses, err := p.Addresses()
		if err != nil {
			continue // the Vpc is invalid, and says so
		}
		o := peeringOffer{peeringLink: peeringLink{remote: p.RemoteVpc, own: addresses}, field: fmt.Sprintf("spec.vpcPeerings[%d]", i)}
		switch {
		case p.RemoteVpc == v.Name:
			o.refusal = refuse(objects.ReasonInvalid, "a Vpc cannot peer with itself")
		case slices.ContainsFunc(offers, func(earlier peeringOffer) bool { return earlier.remote == p.RemoteVpc }):
			o.refusal = refuse(objects.ReasonConflict, "an earlier entry names the Vpc %s: give both IP families there, with a comma", p.RemoteVpc)
		default:
			o.isHeld = slices.Contains(v.Status.Peerings, p.RemoteVpc) && slices.Contains(cmp.Or(v.Status.InForce, &v.Spec).Peerings, p)
		}
		offers = append(offers, o)
	}
	return offers
}

// findHeldLinks returns the links that are in force, before it is known which Subnets are.
func (c *controller) findHeldLinks() *derive.Table[string, []peeringLink] {
	return derive.Map(c.vpcs, "held links", func(_ *derive.Run, _ string, v *objects.Vpc) (links []peeringLink, _ bool) {
		for _, o := range offersOf(v) {
			if o.isHeld {
				links = append(links, o.peeringLink)
			}
		}
		return links, len(links) > 0
	})
}

// checkLinks refuses a Subnet that would come to overlap one.
func (a admission) checkLinks(r *derive.Run, p proposal) refusal {
	links, _ := a.heldLinks.Get(r, p.wanted.Vpc)
	for _, l := range links {
		overlaps := func(layout *objects.Layout) bool {
			return layout != nil && layout.Vpc == p.wanted.Vpc && layout.IsRouted() && anyOverlap(layout.Networks(), l.own)
		}
		if overlaps(p.wanted) && !overlaps(p.current) {
			return refuse(objects.ReasonOverlap, "it overlaps the localConnectIP of its Vpc's peering with %s", l.remote)
		}
	}
	return refusal{}
}

// declarePeerings links two Vpcs once each names the other, with addresses by which they can talk.
func (c *controller) declarePeerings() {
	offers := derive.Map(c.vpcs, "peering offers", func(r *derive.Run, name string, v *objects.Vpc) ([]peeringOffer, bool) {
		offers := offersOf(v)
		for i, o := range offers {
			offers[i].refusal = cmp.Or(o.refusal, c.checkLinkNetworks(r, name, o.own), checkRivals(offers, i))
		}
		return offers, true
	})
	c.peerings = derive.Map(offers, "peering", func(r *derive.Run, name string, own []peeringOffer) (p peerings, _ bool) {
		for _, o := range own {
			theirs, _ := offers.Get(r, o.remote)
			l, refused := c.pair(r, name, o, theirs)
			if fault := cmp.Or(o.refusal, refused); fault.reason != "" {
				p.refusal = cmp.Or(p.refusal, fault.at(o.field))
			}
			if !o.stands() || refused.reason != "" {
				continue
			}
			p.links = append(p.links, l)
			c.addInterface(r, name, l.remote, macOf(name+" toward "+l.remote), l.own,
				nb.LogicalRouterPortTable.Peer.Is(l.remote+"-"+name), externalIDs.Is(ownedBy(objects.KindVpc.Named(name))))
		}
		return p, true
	})
}

// at names the field that a refusal is about.
func (f refusal) at(field string) refusal {
	if f.reason != "" {
		f.message = field + ": " + f.message
	}
	return f
}

func (c *controller) pair(r *derive.Run, vpc string, o peeringOffer, theirs []peeringOffer) (peeringLink, refusal) {
	l := o.peeringLink
	at := slices.IndexFunc(theirs, func(back peeringOffer) bool { return back.remote == vpc })
	clash := c.checkPeeringNames(r, vpc, l.remote)
	switch {
	case clash.reason != "":
		return l, clash
	case at < 0:
		return l, refuse(objects.ReasonVpcNotFound, "no Vpc %s peers with it in turn", l.remote)
	case !theirs[at].stands():
		return l, refuse(theirs[at].reason, "in the Vpc %s, %s", l.remote, theirs[at].message)
	}
	l.far = theirs[at].own
	return l, l.checkEnds()
}

// checkEnds asks for one IP family in which the ends are neighbours. A route by another is refused by itself.
func (l peeringLink) checkEnds() refusal {
	areNeighbors := false
	for _, own := range l.own {
		for _, far := range l.far {
			if own.Addr() == far.Addr() {
				return refuse(objects.ReasonConflict, "the Vpc %s has the localConnectIP %v too", l.remote, own.Addr())
			}
			areNeighbors = areNeighbors || own.Contains(far.Addr()) || far.Contains(own.Addr())
		}
	}
	if !areNeighbors {
		const format = "its localConnectIP %s and that of the Vpc %s, %s, are in different networks"
		return refuse(objects.ReasonInvalid, format, objects.JoinNetworks(l.own), l.remote, objects.JoinNetworks(l.far))
	}
	return refusal{}
}

func (c *controller) checkLinkNetworks(r *derive.Run, vpc string, addresses []netip.Prefix) refusal {
	for _, subnet := range c.subnetsIn.Keys(r, vpc) {
		l, _ := c.layouts.Get(r, subnet)
		if l.IsRouted() && anyOverlap(l.Networks(), addresses) {
			return refuse(objects.ReasonOverlap, "localConnectIP overlaps the Subnet %s", subnet)
		}
	}
	if !c.isCentral() && anyOverlap(transitNetworks, addresses) {
		return refuse(objects.ReasonOverlap, "localConnectIP overlaps %s, which joins the zones", objects.JoinNetworks(transitNetworks))
	}
	for _, address := range addresses {
		if address.Addr().Is6() && address.Addr().IsLinkLocalUnicast() && address.Bits() <= 64 {
			return refuse(objects.ReasonOverlap, "localConnectIP overlaps fe80::/64, which every port of the router is on")
		}
	}
	return refusal{}
}

// checkRivals leaves a network with the peering that has it, or else gives it to the first.
func checkRivals(offers []peeringOffer, at int) refusal {
	own := offers[at]
	for i, other := range offers {
		goesFirst := other.isHeld && !own.isHeld || other.isHeld == own.isHeld && i < at
		if goesFirst && other.stands() && anyOverlap(own.own, other.own) {
			return refuse(objects.ReasonOverlap, "localConnectIP overlaps that of the peering with %s", other.remote)
		}
	}
	return refusal{}
}
