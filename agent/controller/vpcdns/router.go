package vpcdns

import (
	"net/netip"
	"strings"

	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// The two ends of the link between a Vpc's router and its router for DNS. Each Vpc has the same.
var (
	vpcEnd = []netip.Prefix{netip.MustParsePrefix("169.254.253.1/30"), netip.MustParsePrefix("fd97:0:0:53::1/126")}
	dnsEnd = []netip.Prefix{netip.MustParsePrefix("169.254.253.2/30"), netip.MustParsePrefix("fd97:0:0:53::2/126")}
)

func addressOf(end []netip.Prefix, family lflow.Family) netip.Addr {
	return lflow.Pick(family, end[0], end[1]).Addr()
}

// A router stands between one Vpc and the Subnet join, and gives each question its own address there.
// It goes by the port on which a packet came, and not by its destination, as both sides may have the same addresses.
type router struct {
	Network
	owner objects.Key
	vpc   string
}

func (w router) add(r *derive.Run, outer objects.Port, ips []netip.Addr, backends map[objects.Protocol][]netip.AddrPort) {
	if len(ips) == 0 {
		return
	}
	name := routerOf(w.vpc)
	w.North.Switches.Add(r, name, w.owner)
	w.link(r, w.vpc, "dns/link", vpcEnd)
	inner, onLink := w.link(r, name, "vpc", dnsEnd)
	w.guard(r, onLink, ips)
	w.North.Routers.SetOption(r, name, "lb_force_snat_ip", "router_ip")
	w.North.Routers.SetOption(r, name, "dynamic_neigh_routers", "true")
	const byPort, untranslated = 100, 200
	for _, a := range outer.Addresses {
		family := lflow.FamilyOf(a.Gateway)
		from := func(port string) lflow.Match { return lflow.And(lflow.Inport.Is(port), family.IsIP()) }
		w.Routes.AddRouteOn(r, name, w.owner, objects.Route{To: netip.PrefixFrom(a.Gateway, 0).Masked(), Via: a.Gateway})
		w.Routes.AddPolicy(r, name, w.owner, byPort, from(inner), "reroute", a.Gateway)
		w.Routes.AddPolicy(r, name, w.owner, byPort, from(portOf(w.vpc).RouterPortOn(name)), "reroute", addressOf(vpcEnd, family))
	}
	for _, ip := range ips {
		family := lflow.FamilyOf(ip)
		w.Routes.LeadTo(r, w.vpc, w.owner, ip, addressOf(dnsEnd, family))
		w.Routes.AddPolicy(r, name, w.owner, untranslated, family.Dst().Is(ip), "drop")
	}
	for _, protocol := range []objects.Protocol{"UDP", "TCP"} {
		row := owned.Balancer{
			Owner: w.owner, Name: name + "+" + protocol.Lower(), Protocol: protocol.Lower(), VIPs: map[string]string{},
			Options: map[string]string{"reject": "true"},
		}
		for _, ip := range ips {
			var targets []string
			for _, b := range backends[protocol] {
				if b.Addr().Is4() == ip.Is4() {
					targets = append(targets, b.String())
				}
			}
			row.VIPs[netip.AddrPortFrom(ip, dnsPort).String()] = strings.Join(targets, ",")
		}
		w.North.Balancers.AddProbing(r, row)
		w.North.Balancers.AddToRouter(r, name, row.Name)
	}
}

// link joins a router to the switch between the two, and returns both sides of that. No other port's name has a slash.
func (w router) link(r *derive.Run, router, toward string, end []netip.Prefix) (onRouter, onSwitch string) {
	ids := owned.ExternalIDs.Is(owned.By(w.owner))
	onRouter = w.North.Routers.AddPort(r, router, toward, owned.MACOf(router+"-"+toward), end, ids)
	onSwitch = onRouter + "/peer"
	t := nb.LogicalSwitchPortTable
	w.North.Switches.AddPort(r, routerOf(w.vpc), onSwitch, t.Type.Is("router"), t.Addresses.Is("router"),
		t.Options.Is(map[string]string{"router-port": onRouter}), ids)
	return onRouter, onSwitch
}

// guard passes only questions for the addresses, and their answers.
func (w router) guard(r *derive.Run, port string, ips []netip.Addr) {
	add := func(direction string, on lflow.PortField, end func(lflow.Family) lflow.IPField, atPort lflow.Match) {
		acl := owned.ACL{
			Direction: direction, Action: nb.ACLActionDrop, Tier: objects.GuardTier, Priority: owned.GuardFirst, Rule: "it passes only DNS",
			Match: lflow.And(on.Is(port), lflow.IsIP),
		}
		w.North.Switches.AddACL(r, routerOf(w.vpc), w.owner, acl)
		var addresses []lflow.Match
		for _, family := range []lflow.Family{lflow.IPv4, lflow.IPv6} {
			if own := ipam.InFamily(ips, family); len(own) > 0 {
				addresses = append(addresses, end(family).Is(own...))
			}
		}
		acl.Action, acl.Priority, acl.Rule = nb.ACLActionPass, owned.GuardExempt, ""
		acl.Match = lflow.And(on.Is(port), lflow.Or(addresses...), atPort)
		w.North.Switches.AddACL(r, routerOf(w.vpc), w.owner, acl)
	}
	add(nb.ACLDirectionToLport, lflow.Outport, lflow.Family.Dst,
		lflow.Or(owned.ToPorts("UDP", dnsPort, dnsPort), owned.ToPorts("TCP", dnsPort, dnsPort)))
	add(nb.ACLDirectionFromLport, lflow.Inport, lflow.Family.Src,
		lflow.Or(owned.FromPorts("UDP", dnsPort, dnsPort), owned.FromPorts("TCP", dnsPort, dnsPort)))
}
