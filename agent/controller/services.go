package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// residentOption makes kiln's northd apply a load balancer only on the chassis of a port.
const residentOption = "kiln-resident-port"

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
	c.wantedIPs = derive.NewCollector[objects.Key, *objects.IP](c.engine, "IP")
	backends, grants := feed.Backends(c.feed, c.withinBudget(endpoints)), admit.Grants(c.engine, c.ips)
	admitted := c.admitServices(grants)
	strays := c.declareStrays(admitted, backends)
	entries := c.declareEntries(admitted, grants, strays)
	derive.Each(admitted, "load balancers", func(r *derive.Run, key objects.Key, v service) {
		if c.frozen.Has(r, key.Kind) {
			return
		}
		s, _ := c.services.Get(r, key)
		vpc, state := v.vpc, cmp.Or(rejectionOf(s, ""), v.refusal)
		if verdict, _ := entries.Get(r, key); verdict.Refusal != "" {
			state = cmp.Or(state, refuse(objects.ReasonAddressInUse, "%s, so it is not served there", verdict.Refusal))
		}
		backendsOf := func(port objects.ServicePort) []feed.Backend {
			list, _ := backends.Get(r, feed.ServicePort{Service: key, Name: port.Name})
			if stray, ok := strays.Get(r, key); ok {
				state = cmp.Or(state, stray.refusal)
				list = slices.DeleteFunc(slices.Clone(list), func(b feed.Backend) bool { return stray.ips[b.Address.Addr()] })
			}
			return list
		}
		for place, vips := range vipsOf(s, v.ips, backendsOf) {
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
		status := objects.ServiceStatus{Conditions: c.conditionsOf(r, s, state.condition(objects.ConditionReady)), Vpc: vpc}
		if !c.hasRuntime {
			status.ClusterIPs = v.ips
		}
		if !c.hasRuntime && s.HasValidSpec() {
			status.InForce = &s.Spec
		}
		c.patch(r, s, s.Status, objects.Patch{Status: status})
	})
}

// A Service has a load balancer for each protocol. If its traffic stays on the
// Node, it has one for each Node with backends, and a fallback that drops.
type balancerPlace struct {
	protocol, node string
	isFallback     bool
}

func vipsOf(s *objects.Service, ips []netip.Addr, backendsOf func(objects.ServicePort) []feed.Backend) map[balancerPlace]map[string]string {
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
		list := backendsOf(port)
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
