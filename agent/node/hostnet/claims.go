package hostnet

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/datapath/claim"
	"kiln/datapath/host"
	"kiln/datapath/nft"
)

// leasedSet has the addresses that Services have from pools.
var leasedSet = nft.Set{Name: "leased", By: nft.Destination}

// declareLeases adds the load balancers' addresses that this host holds, or stands by for.
func (n *rules) declareLeases(ips *derive.Table[objects.Key, *objects.IP], held *derive.Collector[netip.Addr, claim.Claim]) {
	derive.Each(admit.Leases(n.engine, ips), "leases", func(r *derive.Run, key objects.Key, leases []admit.Lease) {
		for _, l := range leases {
			if len(l.Holders) == 0 || !isFree(r, key, fmt.Sprint("the address ", l.IP), n.reserved.Address(r, l.IP)) {
				continue
			}
			n.wantedItems.Emit(r, leasedSet.Address(l.IP), nft.Content{})
			// An EgressIP's terms are in milliseconds, and it may have had the address before.
			term := int64(l.Term) * 1000
			switch {
			case l.IsRouted:
			case slices.Contains(l.Holders, n.node):
				held.Emit(r, l.IP, claim.Claim{Term: term})
			case l.Standby == n.node:
				held.Emit(r, l.IP, claim.Claim{Term: term - 1, IsStandby: true})
			}
		}
	})
	// What no Service has translated would go back out, and between this host and a router for ever.
	derive.Each(rows.Once(n.engine), "ports that no load balancer has", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.addChain(r, "check_leased", nft.Hook{At: nft.Forward, Priority: -6}, lookUp(leasedSet, nft.Drop)...)
	})
}

// claims answers for the egress and load balancer addresses, each on the link that has its network. One without that is routed here.
type claims struct {
	networks   []host.Network
	responders map[host.Link]*claim.Responder
	links      map[netip.Addr]host.Link
	// changed holds the addresses whose claim differs from what the responders have.
	changed map[netip.Addr]bool
}

func newClaims() *claims {
	return &claims{responders: map[host.Link]*claim.Responder{}, links: map[netip.Addr]host.Link{}, changed: map[netip.Addr]bool{}}
}

func (c *claims) note(change derive.Change[netip.Addr, claim.Claim]) { c.changed[change.Key] = true }

// keep takes in what has changed. An audit also follows the host's links, and replaces a responder that has failed.
func (c *claims) keep(held *derive.Table[netip.Addr, claim.Claim], isAudit bool) (failure error) {
	if isAudit {
		failure = c.closeSpent()
		for ip := range held.All() {
			c.changed[ip] = true
		}
	}
	if len(c.changed) > 0 {
		c.networks = host.Networks()
	}
	for ip := range c.changed {
		err := c.put(ip, held)
		if err != nil {
			// One link's failure is that of all its addresses.
			failure = fmt.Errorf("cannot answer for %v: %w", ip, err)
			continue
		}
		delete(c.changed, ip)
	}
	return failure
}

func (c *claims) put(ip netip.Addr, held *derive.Table[netip.Addr, claim.Claim]) (err error) {
	var link host.Link
	wanted, isHeld := held.Peek(ip)
	at := slices.IndexFunc(c.networks, func(n host.Network) bool { return n.Address.Contains(ip) })
	if isHeld && at >= 0 {
		link = c.networks[at].Link
	}
	if last := c.links[ip]; last != link && c.responders[last] != nil {
		c.responders[last].Remove(ip)
	}
	delete(c.links, ip)
	if link == (host.Link{}) {
		return nil
	}
	responder := c.responders[link]
	if responder == nil {
		responder, err = claim.Open(link)
		if err != nil {
			return err
		}
	}
	c.responders[link], c.links[ip] = responder, link
	return responder.Put(ip, wanted)
}

// closeSpent closes the responders that have failed, or have no address left.
func (c *claims) closeSpent() (failures error) {
	isUsed := map[host.Link]bool{}
	for _, link := range c.links {
		isUsed[link] = true
	}
	for link, responder := range c.responders {
		err := responder.Err()
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("cannot answer on %s: %w", link.Name, err))
		}
		if err != nil || !isUsed[link] {
			responder.Close()
			delete(c.responders, link)
		}
	}
	return failures
}

func (c *claims) close() {
	for _, responder := range c.responders {
		responder.Close()
	}
}
