package egress

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/routing"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// northGateways leads Pods out by the next hops that they name themselves.
type northGateways struct {
	ports   *address.Ports
	subnets *network.Subnets
	trusted *derive.Table[string, struct{}]
}

func declareNorthGateways(ports *address.Ports, subnets *network.Subnets, trusted *derive.Table[string, struct{}], routes *routing.Routes) {
	g := northGateways{ports: ports, subnets: subnets, trusted: trusted}
	derive.Each(ports.Wishes, "north gateway", func(r *derive.Run, key objects.Key, wish address.Wish) {
		m, hasPort := ports.Members.Get(r, key)
		if wish.NorthGateway == "" || !hasPort {
			return
		}
		hops, err := g.hopsOf(r, key, m, wish.NorthGateway)
		if err != nil {
			r.Problem("%s is without effect: %v", objects.AnnotationNorthGateway, err)
			return
		}
		way := routing.Way{Vpc: m.Vpc, Owner: key, Priority: routing.ViaNorthGateway, Words: "its north_gateway"}
		for _, ip := range m.IPs {
			family := lflow.FamilyOf(ip)
			if own := ipam.InFamily(hops, family); len(own) > 0 {
				router := ipam.BlockOf(subnets.Blocks.OrZero(r, m.Subnet), family).Gateway
				routes.LeadOut(r, way, router, family.Src().Is(ip), own...)
			}
		}
	})
}

// hopsOf needs an operator's trust, as the Pod would pass by the ways out that operators choose.
func (g northGateways) hopsOf(r *derive.Run, pod objects.Key, m endpoint.Member, text string) (hops []netip.Addr, _ error) {
	const mostHops = 16
	items := strings.Split(text, ",")
	switch {
	case !g.trusted.Has(r, pod.Namespace):
		return nil, fmt.Errorf("it needs %s on its Namespace", objects.AnnotationTrusted)
	case !m.IsRouted:
		return nil, fmt.Errorf("the Subnet %s is not on its Vpc's router", m.Subnet)
	case len(items) > mostHops:
		return nil, fmt.Errorf("it has more than %d addresses", mostHops)
	}
	for _, item := range items {
		hop, err := netip.ParseAddr(strings.TrimSpace(item))
		if err != nil {
			return nil, fmt.Errorf("%.60q is not an IP address", item)
		}
		use, _ := g.subnets.Networks.Find(r, m.Vpc, hop)
		l, isInForce := g.subnets.Layouts.Get(r, use.Owner.Name)
		if use.Owner.Kind != objects.KindSubnet || !isInForce || !l.IsRouted() {
			return nil, fmt.Errorf("%v is in no Subnet on the router of the Vpc %s", hop, m.Vpc)
		}
		if b, _ := l.Block(hop); b.Gateway == hop || slices.Contains(m.IPs, hop) {
			return nil, fmt.Errorf("%v is the router, or the Pod itself", hop)
		}
		if len(g.ports.At(r, hop)) > 0 && !g.ports.IsNextHop(r, m.Vpc, hop) {
			r.Notice("port security keeps its north_gateway %v from forwarding, unless that is lifted or a route of the Vpc names it", hop)
		}
		hops = append(hops, hop)
	}
	return hops, nil
}
