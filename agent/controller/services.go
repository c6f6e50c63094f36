package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// residentOption makes kiln's northd apply a load balancer only on the chassis of a port.
const residentOption = "kiln-resident-port"

// A service is one that has addresses, or why it has none.
type service struct {
	ips []netip.Addr
	refusal
}

// declareServiceAddresses gives each Service that names none an address, where Kubernetes does not.
func (c *controller) declareServiceAddresses() *derive.Table[objects.Key, service] {
	spaces, grants := derive.NewInput[bool, ipam.Space](c.engine, "Service addresses"), map[bool]*addressGrants{}
	for _, network := range c.ServiceCIDR {
		hosts := objects.Block{CIDR: network}.Hosts()
		spaces.Set(network.Addr().Is4(), ipam.NewSpace(hosts, hosts.From(), nil).TakingAny())
	}
	for _, is4 := range []bool{true, false} {
		grants[is4] = derive.Allocate(derive.Map(c.services, "Service's claim", func(_ *derive.Run, _ objects.Key, s *objects.Service) (derive.Claim[bool, netip.Addr], bool) {
			claim := derive.Claim[bool, netip.Addr]{Pool: is4, Held: ofFamily(s.Status.ClusterIPs, is4), Want: ofFamily(s.GivenIPs(), is4)}
			if claim.Want.IsValid() {
				claim.Need = derive.Exactly
			}
			return claim, !c.hasRuntime && !c.isZone() && s.IsVirtual() && (claim.Want.IsValid() || len(s.GivenIPs()) == 0 && c.drawsFamily(s.Spec, is4))
		}), spaces.Table, "Service's address")
	}
	return derive.Map(c.services, "Service", func(r *derive.Run, key objects.Key, s *objects.Service) (v service, _ bool) {
		if fault := objects.Summarize(s.Validate()); fault != "" {
			return service{refusal: refuse(objects.ReasonInvalid, "%s", fault)}, true
		} else if !s.IsVirtual() {
			return v, true
		}
		if v.ips = s.GivenIPs(); c.isZone() && !c.hasRuntime {
			v.ips = s.Status.ClusterIPs
		}
		for _, is4 := range []bool{true, false} {
			switch grant, isClaimed := grants[is4].Get(r, key); {
			case !isClaimed:
			case grant.Refusal == derive.Taken:
				return service{refusal: refuse(objects.ReasonAddressInUse, "another Service has its address")}, true
			case len(s.GivenIPs()) > 0:
			case grant.Refusal != derive.Granted:
				return service{refusal: refuse(objects.ReasonSubnetFull, "service-cidr has no address of its IP family left")}, true
			default:
				v.ips = append(v.ips, grant.ID)
			}
		}
		return v, true
	})
}

func (c *controller) drawsFamily(spec objects.ServiceSpec, is4 bool) bool {
	isOffered := slices.ContainsFunc(c.ServiceCIDR, func(p netip.Prefix) bool { return p.Addr().Is4() == is4 })
	switch {
	case spec.IPFamilyPolicy == "RequireDualStack":
		return true
	case spec.IPFamilyPolicy == "PreferDualStack":
		return isOffered
	case len(spec.IPFamilies) > 0:
		return slices.Contains(spec.IPFamilies, map[bool]string{true: "IPv4", false: "IPv6"}[is4])
	}
	return len(c.ServiceCIDR) > 0 && c.ServiceCIDR[0].Addr().Is4() == is4
}

// declareServices makes load balancers, in one group for each Vpc that its Subnets share.
func (c *controller) declareServices(endpoints *derive.Table[objects.Key, *objects.EndpointSlice]) {
	t, groupTable := nb.LoadBalancerTable, nb.LoadBalancerGroupTable
	// A group has no external_ids, so its name tells whose it is.
	const prefix = "kiln/"
	isOurGroup := func(g nb.LoadBalancerGroup) (string, bool) { return strings.CutPrefix(g.Name(), prefix) }
	groups, balancers, balancersOf := rows.Own(c.sink, groupTable.Table, isOurGroup), c.ownByName(t.Table.Name), c.ownMembers(groupTable.Table.Name, groupTable.LoadBalancer, t.Table.Name)
	groupsOf := rows.OwnMembers(c.sink, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.LoadBalancerGroup, func(data *ovsdb.Snapshot, _ nb.LogicalSwitch, id ovsdb.UUID) bool {
		_, ours := isOurGroup(groupTable.View(data.Row(groupTable.Table.Name, id)))
		return ours
	})
	derive.Each(c.vpcs, "group of load balancers", func(r *derive.Run, name string, _ *objects.Vpc) {
		groups.Want(r, name, groupTable.Name.Is(prefix+name))
	})
	derive.Each(c.layouts, "Subnet's load balancers", func(r *derive.Run, name string, l *objects.Layout) {
		if spec, _ := c.specs.Get(r, name); spec.EnableLB == nil || *spec.EnableLB || name == objects.JoinSubnet {
			groupsOf.Add(r, c.switches.Ref(r, name), groups.Ref(r, l.Vpc))
		}
	})
	backends, isVpc := feed.Backends(c.feed, endpoints), derive.Map(c.vpcs, "Vpc exists", func(*derive.Run, string, *objects.Vpc) (struct{}, bool) { return struct{}{}, true })
	derive.Each(c.declareServiceAddresses(), "load balancers", func(r *derive.Run, key objects.Key, v service) {
		s, _ := c.services.Get(r, key)
		vpc := c.vpcOf(r, s)
		if !isVpc.Has(r, vpc) {
			v = service{refusal: refuse(objects.ReasonVpcNotFound, "there is no Vpc %s", vpc)}
		}
		for place, vips := range vipsOf(r, s, v.ips, backends) {
			if place.node != "" && !c.covers(place.node) {
				continue
			}
			name, options := strings.TrimSuffix(key.Path()+"/"+place.protocol+"/"+place.node, "/"), map[string]string{"reject": fmt.Sprint(!place.isFallback)}
			if seconds := s.AffinitySeconds(); seconds > 0 {
				options["affinity_timeout"] = fmt.Sprint(seconds)
			}
			if place.node != "" {
				options[residentOption] = (&objects.Node{Meta: objects.Meta{Name: place.node}}).PortName()
			}
			balancers.Want(r, name, t.Name.Is(name), t.Protocol.Is(place.protocol), t.VIPs.Is(vips), t.Options.Is(options), externalIDs.Is(ownedBy(key)))
			balancersOf.Add(r, groups.Ref(r, vpc), balancers.Ref(r, name))
		}
		status := objects.ServiceStatus{Conditions: c.conditionsOf(r, s, v.condition(objects.ConditionReady)), Vpc: vpc}
		if !c.hasRuntime {
			status.ClusterIPs = v.ips
		}
		c.patch(r, s, s.Status, objects.Patch{Status: status})
	})
}

// vpcOf returns the Vpc that a Service names, or else that of its namespace.
func (c *controller) vpcOf(r *derive.Run, s *objects.Service) string {
	vpc := objects.DefaultVpc
	if l, ok := c.layouts.Get(r, c.subnetsOf(r, s.Namespace)[0]); ok {
		vpc = l.Vpc
	}
	return cmp.Or(s.Annotations[objects.AnnotationServiceVpc], vpc)
}

// A Service has a load balancer for each protocol. If its traffic stays on the
// Node, it has one for each Node with backends, and a fallback that drops.
type balancerPlace struct {
	protocol, node string
	isFallback     bool
}

func vipsOf(r *derive.Run, s *objects.Service, ips []netip.Addr, backends *derive.Table[feed.ServicePort, []feed.Backend]) map[balancerPlace]map[string]string {
	all, isLocal := map[balancerPlace]map[string]string{}, s.Spec.InternalTrafficPolicy == "Local"
	put := func(place balancerPlace, vip netip.AddrPort, addresses []netip.AddrPort) {
		texts := make([]string, len(addresses))
		for i, address := range addresses {
			texts[i] = address.String()
		}
		if all[place] == nil {
			all[place] = map[string]string{}
		}
		all[place][vip.String()] = strings.Join(texts, ",")
	}
	for _, port := range s.Spec.Ports {
		list, _ := backends.Get(r, feed.ServicePort{Service: s.Key(), Name: port.Name})
		for _, ip := range ips {
			vip, protocol := netip.AddrPortFrom(ip, port.Port), port.Protocol.Lower()
			if !isLocal {
				put(balancerPlace{protocol: protocol}, vip, feed.Serving(list, ip, ""))
				continue
			}
			put(balancerPlace{protocol: protocol, isFallback: true}, vip, nil)
			for _, b := range list {
				if local := feed.Serving(list, ip, b.Node); b.Node != "" && len(local) > 0 {
					put(balancerPlace{protocol: protocol, node: b.Node}, vip, local)
				}
			}
		}
	}
	return all
}
