package address

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// An Assignment is a client's port, or why it has none.
type Assignment struct {
	Port objects.Port
	// Waits is why a virtual machine may not use the port, which stays its own meanwhile.
	Waits status.Refusal
	status.Refusal
}

// macSpace is the MACs of a Subnet. None is drawn: each client names its own.
type macSpace struct{ gateway ether.MAC }

func (s macSpace) Contains(mac ether.MAC) bool { return mac != s.gateway && !balance.IsCarrier(mac) }

func (macSpace) Next(ether.MAC) (ether.MAC, bool) { return ether.MAC{}, false }

type AddressGrants = derive.Table[objects.Key, derive.Grant[netip.Addr]]

func (a Assignment) IPs() []netip.Addr { return a.Port.IPs() }

func (a Assignment) station() ether.Station {
	station := ether.Station{MAC: a.Port.MAC}
	for _, ip := range a.IPs() {
		station.IPs = append(station.IPs, netip.PrefixFrom(ip, ip.BitLen()))
	}
	return station
}

func (as *Assignments) declareAddresses() {
	macSpaces := derive.Map(as.subnets.Blocks, "MACs", func(r *derive.Run, name string, _ []objects.Block) (macSpace, bool) {
		return macSpace{as.subnets.GatewayMAC(r, name)}, true
	})
	macs := derive.Allocate(derive.Map(as.placements, "MAC claim",
		func(r *derive.Run, key objects.Key, p Placement) (derive.Claim[string, ether.MAC], bool) {
			h, _ := as.heldBy(r, key, p)
			claim := derive.Claim[string, ether.MAC]{
				Pool: p.Subnet, Want: cmp.Or(h.MAC, p.MAC, owned.MACOf(string(p.uid))), Need: derive.Exactly,
			}
			if h.IsCertain() {
				claim.Held = h.MAC
			} else if !h.MAC.IsZero() {
				claim.Need = derive.Again
			}
			return claim, !p.IsRefused() && p.lender.Name == ""
		}), macSpaces, "MAC")
	v4 := as.allocate(true, nil)
	v6 := as.allocate(false, v4)

	as.ByEndpoint = derive.Map(as.placements, "assignment", func(r *derive.Run, key objects.Key, p Placement) (Assignment, bool) {
		if p.lender.Name != "" && !p.IsRefused() {
			return as.borrowedBy(r, key, p), true
		}
		blocks := as.blocksFor(r, key, p)
		a := Assignment{Port: objects.Port{Subnet: p.Subnet}, Waits: p.waits, Refusal: cmp.Or(p.Refusal, checkFamilies(p, blocks))}
		h, _ := as.heldBy(r, key, p)
		mac := macs.OrZero(r, key)
		a.Port.MAC = mac.ID
		if mac.Refusal != derive.Granted {
			a.Refusal = cmp.Or(a.Refusal, status.Refuse(objects.ReasonAddressInUse, "its MAC is in use in the Subnet %s", p.Subnet))
		}
		for _, b := range blocks {
			grant := lflow.Pick(lflow.FamilyOf(b.Gateway), v4, v6).OrZero(r, key)
			a.Refusal = cmp.Or(a.Refusal, explain(grant.Refusal, p, ipam.OfFamily(slices.Concat(p.IPs, h.IPs), b.Gateway.Is4()), b))
			if grant.Refusal != derive.Granted && a.Reason == objects.ReasonSubnetFull {
				a.Message = cmp.Or(as.blocks.ExplainFull(p.Subnet), a.Message)
			}
			a.Port.Addresses = append(a.Port.Addresses, objects.Address{IP: netip.PrefixFrom(grant.ID, b.CIDR.Bits()), Gateway: b.Gateway})
		}
		return a, true
	})
}

// allocate serves one IP family, to the clients that first, if given, has not
// refused. Otherwise two clients could each take half of the last pair.
func (as *Assignments) allocate(is4 bool, first *AddressGrants) *AddressGrants {
	claims := derive.Map(as.placements, "address claim",
		func(r *derive.Run, key objects.Key, p Placement) (derive.Claim[pool, netip.Addr], bool) {
			h, _ := as.heldBy(r, key, p)
			claim := derive.Claim[pool, netip.Addr]{
				Pool: as.pools.drawnFrom(r, source{p.Subnet, p.pool}, is4), Held: ipam.OfFamily(h.IPs, is4),
				Want: ipam.OfFamily(p.IPs, is4),
			}
			// Anyone can write annotations, so they take no address from a port that has it.
			if !h.IsCertain() && key.Kind != objects.KindNode && claim.Held.IsValid() {
				claim.Held, claim.Want, claim.Need = netip.Addr{}, claim.Held, derive.Again
			} else if claim.Want.IsValid() {
				claim.Need = derive.Exactly
			}
			if ip := cmp.Or(claim.Held, claim.Want); ip.IsValid() {
				claim.Pool = as.pools.poolOf(r, p.Subnet, ip)
			}
			if first != nil && !claim.Held.IsValid() {
				if grant := first.OrZero(r, key); grant.Refusal != derive.Granted {
					return claim, false
				}
			}
			return claim, slices.ContainsFunc(as.blocksFor(r, key, p), func(b objects.Block) bool { return b.Gateway.Is4() == is4 })
		})
	spaces := derive.Map(as.pools.spaces, "addresses to give", func(r *derive.Run, p pool, s ipam.Space) (ipam.Space, bool) {
		return as.blocks.WithoutGranted(r, p.subnet, s), true
	})
	return derive.Allocate(claims, spaces, "address")
}

// blocksFor returns the blocks in which a client needs an address. A Pod that
// runs gets none of a family that its Subnet gains later.
func (as *Assignments) blocksFor(r *derive.Run, key objects.Key, p Placement) []objects.Block {
	if p.IsRefused() || p.lender.Name != "" {
		return nil
	}
	blocks := as.subnets.Blocks.OrZero(r, p.Subnet)
	if h, ok := as.heldBy(r, key, p); ok && !endpoint.FollowsItsSubnet(key) {
		return slices.DeleteFunc(slices.Clone(blocks), func(b objects.Block) bool {
			return !ipam.OfFamily(h.IPs, b.Gateway.Is4()).IsValid()
		})
	}
	return slices.DeleteFunc(slices.Clone(blocks), func(b objects.Block) bool { return !p.takes(b) })
}

func checkFamilies(p Placement, blocks []objects.Block) status.Refusal {
	if len(blocks) == 0 {
		return status.Refuse(objects.ReasonInvalidRequest, "the Subnet %s has no network of its IP family", p.Subnet)
	}
	for _, ip := range p.IPs {
		if !slices.ContainsFunc(blocks, func(b objects.Block) bool { return b.Gateway.Is4() == ip.Is4() }) {
			return status.Refuse(objects.ReasonInvalidRequest, "the Subnet %s has no network of the IP family of %v", p.Subnet, ip)
		} else if ipam.BlockOf(blocks, lflow.FamilyOf(ip)).Behind == ip {
			return status.Refuse(objects.ReasonInvalidRequest, "%v is the gateway of the Subnet %s", ip, p.Subnet)
		}
	}
	return status.Refusal{}
}

func explain(why derive.Refusal, p Placement, asked netip.Addr, b objects.Block) status.Refusal {
	switch why {
	case derive.Granted:
		return status.Refusal{}
	case derive.Taken:
		return status.Refuse(objects.ReasonAddressInUse, "%v is in use in the Subnet %s", asked, p.Subnet)
	case derive.Outside:
		return status.Refuse(objects.ReasonInvalidRequest, "%v is outside %v, or is its gateway", asked, b.CIDR)
	}
	if p.pool != "" {
		return status.Refuse(objects.ReasonSubnetFull, "the IPPool %s is full", p.pool)
	}
	return status.Refuse(objects.ReasonSubnetFull, "the Subnet %s is full: no address of %v is available", p.Subnet, b.CIDR)
}

func (as *Assignments) OfGateway(r *derive.Run, e endpoint.GatewayPort) Assignment {
	a := as.ByEndpoint.OrZero(r, e.Key())
	return a
}

// CheckEdit names what an object keeps, if it now asks for something else.
func (a Assignment) CheckEdit(asked objects.Request) status.Refusal {
	if a.IsRefused() || asked.IsMetBy(a.Port.Subnet, a.Port.MAC, a.IPs()) {
		return a.Refusal
	}
	return status.Refuse(objects.ReasonInUse, "it keeps %s and the MAC %v of the Subnet %s: for others, make a new one",
		objects.JoinAddrs(a.IPs()), a.Port.MAC, a.Port.Subnet)
}
