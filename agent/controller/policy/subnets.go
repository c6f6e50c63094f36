package policy

import (
	"fmt"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb/nb"
)

// subnetACLs writes those of the Subnets themselves.
type subnetACLs struct {
	switches *owned.Switches
	subnets  *network.Subnets
}

func declareSubnetACLs(switches *owned.Switches, subnets *network.Subnets) {
	s := &subnetACLs{switches: switches, subnets: subnets}
	derive.Each(s.subnets.Layouts, "Subnet's ACLs", func(r *derive.Run, name string, l *objects.Layout) {
		// A host may see only one direction of a connection, which ACLs would take for invalid.
		if name == objects.JoinSubnet {
			return
		}
		add := func(a owned.ACL) { s.switches.AddACL(r, name, objects.KindSubnet.Named(name), a) }
		const in, out, allow, tier = nb.ACLDirectionToLport, nb.ACLDirectionFromLport, nb.ACLActionAllowRelated, objects.NamespaceTier
		// Connections are always tracked, so that no policy ever drops the answers to them.
		add(owned.ACL{Direction: in, Action: allow, Tier: objects.BaselineTier, Match: lflow.IsIP})
		// Between two hosts, a routed packet may come by a tunnel and its answer by the physical network.
		if l.Vlan != "" && l.IsRouted() {
			for direction, port := range map[string]lflow.PortField{in: lflow.Outport, out: lflow.Inport} {
				add(owned.ACL{
					Direction: direction, Action: nb.ACLActionAllowStateless, Tier: objects.BaselineTier,
					Match: lflow.And(port.Is(owned.LocalnetOf(name)), lflow.IsIP),
				})
			}
		}
		spec := s.subnets.Specs.OrZero(r, name)
		from := owned.InNetworks(lflow.Family.Src, l.Networks()...)
		to := owned.InNetworks(lflow.Family.Dst, l.Networks()...)
		if spec.Private {
			add(owned.ACL{
				Direction: in, Action: nb.ACLActionDrop, Tier: tier, Priority: owned.PrivateDrop, Match: lflow.IsIP,
				Severity: nb.ACLSeverityWarning, LogName: name, Rule: "it is private",
			})
			friends := append(spec.Allowed(), l.Networks()...)
			add(owned.ACL{Direction: in, Action: allow, Tier: tier, Priority: owned.PrivateAllow, Match: lflow.Or(
				lflow.And(from, owned.InNetworks(lflow.Family.Dst, friends...)), lflow.And(to,
					owned.InNetworks(lflow.Family.Src, friends...)))})
			// Only the answers come back in, and the other Subnets stay out of reach.
			if s.subnets.IsPrivateWithWayOut(r, name) {
				leaves := lflow.And(lflow.Outport.Is(name+"-"+l.Vpc), from, owned.InSets(lflow.Family.Dst, routing.OutsideSets(l.Vpc)))
				add(owned.ACL{Direction: in, Action: allow, Tier: tier, Priority: owned.PrivateAllow, Match: leaves})
			}
			if hostList, ok := s.subnets.Blocks.Get(r, objects.JoinSubnet); ok && l.Vpc == objects.DefaultVpc {
				add(owned.ACL{
					Direction: in, Action: allow, Tier: tier, Priority: owned.PrivateAllow,
					Match: owned.InNetworks(lflow.Family.Src, ipam.CidrsOf(hostList)...),
				})
				// A host that dials another's node port comes from its own address.
				if l.LeadsOutByHosts() {
					add(owned.ACL{
						Direction: in, Action: allow, Tier: tier, Priority: owned.PrivateAllow,
						Match: owned.InSets(lflow.Family.Src, hosts.AddressSet),
					})
				}
			}
		}
		for i, own := range spec.ACLs {
			if match, _ := lflow.ParseMatch(own.Match); len(own.Validate("")) == 0 {
				add(owned.ACL{
					Direction: own.Direction, Action: own.Action, Tier: tier, Priority: own.Priority, Match: match,
					Rule: fmt.Sprintf("spec.acls[%d]", i),
				})
			}
		}
		s.addCrossing(r, name, l, spec)
		if spec.AllowEWTraffic && len(spec.ACLs) > 0 {
			for _, direction := range []string{in, out} {
				add(owned.ACL{Direction: direction, Action: allow, Tier: tier, Priority: owned.WithinSubnet, Match: lflow.And(from, to)})
			}
		}
	})
}
