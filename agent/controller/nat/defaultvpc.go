package nat

import (
	"net/netip"

	"kiln/agent/controller/egress"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// The default Vpc's hosts lead it out. So its own port, unlike a custom Vpc's, carries only what a rule translates.

const defaultVpcSets = "kiln_public_of_default_vpc"

func (t *Translations) declareDefaultVpc(ofVpcs *derive.Table[egress.UplinkKey, egress.Uplink], rules *derive.Table[objects.Key, rule]) {
	derive.Each(t.Vpcs, "default Vpc's guard", func(r *derive.Run, name string, v *objects.Vpc) {
		if name != objects.DefaultVpc || t.site.IsSplit() {
			return
		}
		for _, subnet := range v.Externals() {
			port := endpoint.ExternalPortOf(name, subnet)
			isOpen := !ofVpcs.OrZero(r, egress.UplinkKey{Router: name, Subnet: subnet}).IsRefused()
			t.guard(r, v.Key(), port, defaultVpcSets, isOpen)
		}
	})
	derive.Each(rules, "rule of the default Vpc", func(r *derive.Run, key objects.Key, u rule) {
		if u.IsRefused() || u.wait.IsRefused() || u.at.Router != objects.DefaultVpc {
			return
		}
		way := routing.Way{Vpc: objects.DefaultVpc, Owner: key, Priority: routing.ViaPublicAddress, Words: "its public address"}
		for _, outer := range u.given.Outer {
			t.North.Groups.AddToSet(r, owned.SetFor(defaultVpcSets, outer), outer.String())
			b := ipam.BlockOf(t.Subnets.Layouts.Must(r, u.at.Subnet).Blocks, lflow.FamilyOf(outer))
			if senders, hasAny := sendersOf(u, lflow.FamilyOf(outer)); hasAny {
				t.Routes.AddWay(r, way, senders, b.Outer())
			}
		}
	})
}

// sendersOf matches what a rule translates on the way out. Of a port's target, that is only its answers.
func sendersOf(u rule, family lflow.Family) (_ lflow.Match, hasAny bool) {
	var networks []netip.Prefix
	for _, network := range append(singles(u.backends), u.given.Inner...) {
		if lflow.FamilyOf(network.Addr()) == family {
			networks = append(networks, network)
		}
	}
	var ports []lflow.Match
	if u.Type == objects.PortForward {
		ports = append(ports, owned.FromPorts(u.Protocol, u.InnerPort, u.InnerPort))
	}
	for _, p := range u.ports {
		ports = append(ports, owned.FromPorts(p.Protocol, p.TargetPort, p.TargetPort))
	}
	senders := owned.InNetworks(lflow.Family.Src, networks...)
	if len(ports) > 0 {
		senders = lflow.And(senders, lflow.Or(ports...))
	}
	return senders, len(networks) > 0
}
