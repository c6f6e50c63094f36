package network

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/ovsdb/nb"
)

// A PeeringLink is a Vpc's end of a peering.
type PeeringLink struct {
	Remote string
	// Own and Far are the addresses of both ends.
	Own, Far []netip.Prefix
}

func (l PeeringLink) Networks() (networks []netip.Prefix) {
	for _, address := range l.Own {
		networks = append(networks, address.Masked())
	}
	return networks
}

// Peerings are a Vpc's links, and the first fault among those that it asks for.
type Peerings struct {
	Links []PeeringLink
	status.Refusal
}

// A peeringOffer is one side's half of a link.
type peeringOffer struct {
	PeeringLink
	field string
	// isHeld means that the link works with these addresses already. An overlap then does not take it down.
	isHeld bool
	status.Refusal
}

func (o peeringOffer) stands() bool { return !o.IsRefused() || o.isHeld }

func offersOf(v *objects.Vpc) (offers []peeringOffer) {
	for i, p := range v.Spec.Peerings {
		addresses, err := p.Addresses()
		if err != nil {
			continue // the Vpc is invalid, and says so
		}
		o := peeringOffer{PeeringLink: PeeringLink{Remote: p.RemoteVpc, Own: addresses}, field: fmt.Sprintf("spec.vpcPeerings[%d]", i)}
		switch {
		case p.RemoteVpc == v.Name:
			o.Refusal = status.Refuse(objects.ReasonInvalid, "a Vpc cannot peer with itself")
		case slices.ContainsFunc(offers, func(earlier peeringOffer) bool { return earlier.Remote == p.RemoteVpc }):
			o.Refusal = status.Refuse(objects.ReasonConflict,
				"an earlier entry names the Vpc %s: give both IP families there, with a comma", p.RemoteVpc)
		default:
			o.isHeld = slices.Contains(v.Status.Peerings, p.RemoteVpc) && slices.Contains(cmp.Or(v.Status.InForce, &v.Spec).Peerings, p)
		}
		offers = append(offers, o)
	}
	return offers
}

// checkEnds asks for one IP family in which the ends are neighbours. A route by another is refused by itself.
func (l PeeringLink) checkEnds() status.Refusal {
	areNeighbors := false
	for _, own := range l.Own {
		for _, far := range l.Far {
			if own.Addr() == far.Addr() {
				return status.Refuse(objects.ReasonConflict, "the Vpc %s has the localConnectIP %v too", l.Remote, own.Addr())
			}
			areNeighbors = areNeighbors || own.Contains(far.Addr()) || far.Contains(own.Addr())
		}
	}
	if !areNeighbors {
		const format = "its localConnectIP %s and that of the Vpc %s, %s, are in different networks"
		return status.Refuse(objects.ReasonInvalid, format, objects.JoinNetworks(l.Own), l.Remote, objects.JoinNetworks(l.Far))
	}
	return status.Refusal{}
}

// findHeldLinks returns the links that are in force, before it is known which Subnets are.
func (sn *Subnets) findHeldLinks() *derive.Table[string, []PeeringLink] {
	return derive.Map(sn.vpcs, "held links", func(_ *derive.Run, _ string, v *objects.Vpc) (links []PeeringLink, _ bool) {
		for _, o := range offersOf(v) {
			if o.isHeld {
				links = append(links, o.PeeringLink)
			}
		}
		return links, len(links) > 0
	})
}

// checkLinks refuses a Subnet that would come to overlap one.
func (sn *Subnets) checkLinks(r *derive.Run, p proposal) status.Refusal {
	links := sn.heldLinks.OrZero(r, p.wanted.Vpc)
	for _, l := range links {
		overlaps := func(layout *objects.Layout) bool {
			return layout != nil && layout.Vpc == p.wanted.Vpc && layout.IsRouted() && ipam.AnyOverlap(layout.Networks(), l.Own)
		}
		if overlaps(p.wanted) && !overlaps(p.current) {
			return status.Refuse(objects.ReasonOverlap, "it overlaps the localConnectIP of its Vpc's peering with %s", l.Remote)
		}
	}
	return status.Refusal{}
}

// declarePeerings links two Vpcs once each names the other, with addresses by which they can talk.
func (t *Topology) declarePeerings() {
	offers := derive.Map(t.vpcs, "peering offers", func(r *derive.Run, name string, v *objects.Vpc) ([]peeringOffer, bool) {
		offers := offersOf(v)
		for i, o := range offers {
			offers[i].Refusal = cmp.Or(o.Refusal, t.checkLinkNetworks(r, name, o.Own), checkRivals(offers, i))
		}
		return offers, true
	})
	t.Peerings = derive.Map(offers, "peering", func(r *derive.Run, name string, own []peeringOffer) (p Peerings, _ bool) {
		for _, o := range own {
			theirs := offers.OrZero(r, o.Remote)
			l, refused := t.pair(r, name, o, theirs)
			if fault := cmp.Or(o.Refusal, refused); fault.IsRefused() {
				p.Refusal = cmp.Or(p.Refusal, fault.At(o.field))
			}
			if !o.stands() || refused.IsRefused() {
				continue
			}
			p.Links = append(p.Links, l)
			t.routers.AddPort(r, name, l.Remote, owned.MACOf(name+" toward "+l.Remote), l.Own,
				nb.LogicalRouterPortTable.Peer.Is(l.Remote+"-"+name), owned.ExternalIDs.Is(owned.By(objects.KindVpc.Named(name))))
		}
		return p, true
	})
}

func (t *Topology) pair(r *derive.Run, vpc string, o peeringOffer, theirs []peeringOffer) (PeeringLink, status.Refusal) {
	l := o.PeeringLink
	at := slices.IndexFunc(theirs, func(back peeringOffer) bool { return back.Remote == vpc })
	clash := t.subnets.checkPeeringNames(r, vpc, l.Remote)
	switch {
	case clash.IsRefused():
		return l, clash
	case at < 0:
		return l, status.Refuse(objects.ReasonVpcNotFound, "no Vpc %s peers with it in turn", l.Remote)
	case !theirs[at].stands():
		return l, status.Refuse(theirs[at].Reason, "in the Vpc %s, %s", l.Remote, theirs[at].Message)
	}
	l.Far = theirs[at].Own
	return l, l.checkEnds()
}

func (t *Topology) checkLinkNetworks(r *derive.Run, vpc string, addresses []netip.Prefix) status.Refusal {
	for _, subnet := range t.subnets.InVpc.Keys(r, vpc) {
		l := t.subnets.Layouts.Must(r, subnet)
		if l.IsRouted() && ipam.AnyOverlap(l.Networks(), addresses) {
			return status.Refuse(objects.ReasonOverlap, "localConnectIP overlaps the Subnet %s", subnet)
		}
	}
	if ipam.AnyOverlap(t.site.Transit, addresses) {
		return status.Refuse(objects.ReasonOverlap, "localConnectIP overlaps %s, which joins the zones",
			objects.JoinNetworks(t.site.Transit))
	}
	for _, address := range addresses {
		if address.Addr().Is6() && address.Addr().IsLinkLocalUnicast() && address.Bits() <= 64 {
			return status.Refuse(objects.ReasonOverlap, "localConnectIP overlaps fe80::/64, which every port of the router is on")
		}
	}
	return status.Refusal{}
}

// checkRivals leaves a network with the peering that has it, or else gives it to the first.
func checkRivals(offers []peeringOffer, at int) status.Refusal {
	own := offers[at]
	for i, other := range offers {
		goesFirst := other.isHeld && !own.isHeld || other.isHeld == own.isHeld && i < at
		if goesFirst && other.stands() && ipam.AnyOverlap(own.Own, other.Own) {
			return status.Refuse(objects.ReasonOverlap, "localConnectIP overlaps that of the peering with %s", other.Remote)
		}
	}
	return status.Refusal{}
}
