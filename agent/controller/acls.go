package controller

import (
	"fmt"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// The priorities of the tier that Subnets and NetworkPolicies share are Kube-OVN's.
const (
	privateDrop   = 1000
	privateAllow  = 1001
	withinSubnet  = 1900
	isolationDrop = 2000
	policyAllow   = 2001
	hostAllow     = 3000
)

var aclDirections = map[objects.Direction]string{objects.Ingress: nb.ACLDirectionToLport, objects.Egress: nb.ACLDirectionFromLport}

type acl struct {
	direction, action string
	tier              objects.Tier
	priority          int64
	match             lflow.Match
	// late judges a connection to a Service by its backend.
	late bool
	// severity, unless it is empty, has packets logged under the name.
	severity, name string
	// rule says in words which part of its object the ACL stands for.
	rule string
}

func (c *controller) wantACL(r *derive.Run, owner objects.Key, a acl) ovsdb.UUID {
	const longestName = 63
	t, options := nb.ACLTable, map[string]string{}
	if a.late {
		options["apply-after-lb"] = "true"
	}
	if a.severity == "" {
		a.name = ""
	}
	return c.acls.wantFor(r, owner, a.rule, t.Direction.Is(a.direction), t.Action.Is(a.action), t.Tier.Is(int64(a.tier)), t.Priority.Is(a.priority), t.Match.Is(a.match.String()),
		t.Options.Is(options), t.Log.Is(a.severity != ""), t.Severity.IsOrUnset(a.severity), t.Name.IsOrUnset(string([]rune(a.name)[:min(longestName, len([]rune(a.name)))])))
}

func (c *controller) addSwitchACL(r *derive.Run, subnet string, owner objects.Key, a acl) {
	c.aclsOf.Add(r, c.switches.Ref(r, subnet), c.wantACL(r, owner, a))
}

// inNetworks matches an address in any of the networks, at the end that field picks.
func inNetworks(field func(lflow.Family) lflow.IPField, networks ...netip.Prefix) lflow.Match {
	byFamily, matches := map[lflow.Family][]netip.Prefix{}, []lflow.Match(nil)
	for _, network := range networks {
		byFamily[lflow.FamilyOf(network.Addr())] = append(byFamily[lflow.FamilyOf(network.Addr())], network)
	}
	for _, family := range families {
		if list := byFamily[family]; len(list) > 0 {
			matches = append(matches, field(family).In(list...))
		}
	}
	return lflow.Or(matches...)
}

var families = []lflow.Family{lflow.IPv4, lflow.IPv6}

func cidrsOf(blocks []objects.Block) (cidrs []netip.Prefix) {
	for _, b := range blocks {
		cidrs = append(cidrs, b.CIDR)
	}
	return cidrs
}

func (c *controller) declareSubnetACLs() {
	derive.Each(c.layouts, "Subnet's ACLs", func(r *derive.Run, name string, l *objects.Layout) {
		// A host may see only one direction of a connection, which ACLs would take for invalid.
		if name == objects.JoinSubnet {
			return
		}
		add := func(a acl) { c.addSwitchACL(r, name, objects.KindSubnet.Named(name), a) }
		const in, out, allow, tier = nb.ACLDirectionToLport, nb.ACLDirectionFromLport, nb.ACLActionAllowRelated, objects.NamespaceTier
		// Connections are always tracked, so that no policy ever drops the answers to them.
		add(acl{direction: in, action: allow, tier: objects.BaselineTier, match: lflow.IsIP})
		// Between two hosts, a routed packet may come by a tunnel and its answer by the physical network.
		if l.Vlan != "" && l.IsRouted() {
			for direction, port := range map[string]lflow.PortField{in: lflow.Outport, out: lflow.Inport} {
				add(acl{direction: direction, action: nb.ACLActionAllowStateless, tier: objects.BaselineTier, match: lflow.And(port.Is(localnetOf(name)), lflow.IsIP)})
			}
		}
		spec, _ := c.specs.Get(r, name)
		from, to := inNetworks(lflow.Family.Src, l.Networks()...), inNetworks(lflow.Family.Dst, l.Networks()...)
		if spec.Private {
			add(acl{direction: in, action: nb.ACLActionDrop, tier: tier, priority: privateDrop, match: lflow.IsIP, severity: nb.ACLSeverityWarning, name: name, rule: "it is private"})
			friends := append(spec.Allowed(), l.Networks()...)
			add(acl{direction: in, action: allow, tier: tier, priority: privateAllow, match: lflow.Or(
				lflow.And(from, inNetworks(lflow.Family.Dst, friends...)), lflow.And(to, inNetworks(lflow.Family.Src, friends...)))})
			// Only the answers come back in, and the other Subnets stay out of reach.
			if c.isPrivateWithWayOut(r, name) {
				leaves := lflow.And(lflow.Outport.Is(name+"-"+l.Vpc), from, inSets(lflow.Family.Dst, outsideSets(l.Vpc)))
				add(acl{direction: in, action: allow, tier: tier, priority: privateAllow, match: leaves})
			}
			if hosts, ok := c.segments.Get(r, objects.JoinSubnet); ok && l.Vpc == objects.DefaultVpc {
				add(acl{direction: in, action: allow, tier: tier, priority: privateAllow, match: inNetworks(lflow.Family.Src, cidrsOf(hosts)...)})
				// A host that dials another's node port comes from its own address.
				if l.LeadsOutByHosts() {
					add(acl{direction: in, action: allow, tier: tier, priority: privateAllow, match: inSets(lflow.Family.Src, hostSet)})
				}
			}
		}
		for i, own := range spec.ACLs {
			if match, _ := lflow.ParseMatch(own.Match); len(own.Validate("")) == 0 {
				add(acl{direction: own.Direction, action: own.Action, tier: tier, priority: own.Priority, match: match, rule: fmt.Sprintf("spec.acls[%d]", i)})
			}
		}
		if spec.AllowEWTraffic && len(spec.ACLs) > 0 {
			for _, direction := range []string{in, out} {
				add(acl{direction: direction, action: allow, tier: tier, priority: withinSubnet, match: lflow.And(from, to)})
			}
		}
	})
}
