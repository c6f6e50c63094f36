package address

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/agent/observe"
	"kiln/ovsdb/nb"
)

// Ports is the logical ports of the endpoints.
type Ports struct {
	Members *derive.Table[objects.Key, endpoint.Member]
	// Wishes holds those of the workloads that have any.
	Wishes *derive.Table[objects.Key, Wish]
	// byAddress finds the members that are no Nodes, in whichever Vpc. It has an index for IPv4, and one for IPv6.
	byAddress          map[bool]*derive.Index[netip.Addr, objects.Key, endpoint.Member]
	subnetsByNamespace *derive.Index[string, namespaceSubnet, struct{}]
	// chassisNames holds the name of each Node in the Southbound.
	chassisNames *derive.Table[string, string]
	// unsecured holds the Subnets on which an operator has lifted port security.
	unsecured *derive.Table[string, struct{}]

	engine        *derive.Engine
	site          site.Site
	subnetObjects *derive.Table[string, *objects.Subnet]
	nodes         *derive.Table[string, *objects.Node]
	zones         *derive.Table[string, zone.Zone]
	switches      *owned.Switches
	routers       *owned.Routers
	endpoints     *endpoint.Endpoints
	layouts       *derive.Table[string, *objects.Layout]
	topology      *network.Topology
	nextHops      *NextHops
	pools         *Pools
	assignments   *Assignments
	vips          *Vips
}

func newPorts(engine *derive.Engine, site site.Site, subnetObjects *derive.Table[string, *objects.Subnet],
	nodes *derive.Table[string, *objects.Node], zones *derive.Table[string, zone.Zone], switches *owned.Switches, routers *owned.Routers,
	endpoints *endpoint.Endpoints, layouts *derive.Table[string, *objects.Layout], topology *network.Topology, nextHops *NextHops,
	pools *Pools, assignments *Assignments, vips *Vips,
) *Ports {
	ps := &Ports{
		engine: engine, site: site, subnetObjects: subnetObjects, nodes: nodes, zones: zones, switches: switches, routers: routers,
		endpoints: endpoints, layouts: layouts, topology: topology, nextHops: nextHops, pools: pools, assignments: assignments, vips: vips,
	}
	ps.declareChassisNames()
	ps.vips.findSubnetVips(ps.pools)
	ps.unsecured = derive.Where(ps.subnetObjects, "unsecured Subnet", func(s *objects.Subnet) bool {
		return s.Annotations[objects.AnnotationPortSecurity] == "false"
	})
	places := derive.NewSet[namespaceSubnet](ps.engine, "namespace's Subnet")
	wishes := derive.NewCollector[objects.Key, Wish](ps.engine, "wish for a way out")
	ps.Members = derive.Map(ps.assignments.ByEndpoint, "endpoint's port",
		func(r *derive.Run, key objects.Key, a Assignment) (endpoint.Member, bool) {
			if a.IsRefused() {
				return endpoint.Member{}, false
			}
			e := ps.endpoints.Wanted.Must(r, key)
			if e.Role == endpoint.Reserved {
				ps.addReservation(r, e, a)
				return endpoint.Member{}, false
			}
			if a.Waits.IsRefused() {
				ps.addPort(r, e, a, []string{a.station().String()})
				return endpoint.Member{}, false
			}
			layout := ps.layouts.Must(r, a.Port.Subnet)
			if e.Role != endpoint.Host {
				places.Add(r, namespaceSubnet{namespace: key.Namespace, subnet: a.Port.Subnet})
			}
			if e.Role == endpoint.Gateway && !ps.site.Covers(e.Node) {
				return endpoint.Member{}, false
			}
			m := endpoint.Member{
				Port: e.PortName, Subnet: a.Port.Subnet, Vpc: layout.Vpc, Node: e.Node, IPs: a.IPs(), IsRouted: layout.IsRouted(),
				IsFurther: e.IsFurther(),
			}
			// Hosts and gateways forward the packets of others, and so have none.
			var security []string
			if pod, isWorkload := e.Pod(); isWorkload {
				m.Named = pod.Spec.Ports
				m.SecurityGroups = pod.List(objects.AnnotationSecurityGroups)
				m.IsFurther = m.IsFurther || pod.Annotations[objects.AnnotationProvider] != ""
				m.IsChained = e.Key.Kind == objects.KindPod && !m.IsFurther && pod.Annotations[objects.AnnotationDefaultNetwork] == ""
				m.CanServe = pod.CanServe()
				if wish, hasAny := wishOf(e); hasAny {
					wishes.Emit(r, key, wish)
				}
				m.Virtual = ps.vips.heldBy(r, pod, a.Port.Subnet)
				security = ps.secure(r, pod, a, layout.Vpc, m.Virtual)
				if pod.IsMachine() {
					ps.allowDHCP(r, e, a)
				}
			}
			ps.addPort(r, e, a, security)
			ps.limitBandwidth(r, e, a.Port.Subnet)
			return m, ps.endpoints.Present.Has(r, key)
		})
	ps.subnetsByNamespace = derive.NewIndex(derive.Distinct(places), func(p namespaceSubnet, _ struct{}) (string, bool) {
		return p.namespace, true
	})
	ps.Wishes = derive.Unique(wishes)
	ps.Wishes.Describe(objects.Key.String)
	ps.indexAddresses()
	return ps
}

func (ps *Ports) declareChassisNames() {
	ps.chassisNames = derive.Map(ps.nodes, "Node's chassis", func(_ *derive.Run, _ string, n *objects.Node) (string, bool) {
		return n.Annotations[objects.AnnotationChassis], true
	})
}

// chassisOf returns the only chassis that may bind a port on a Node, or nothing without a Node.
// Until a host has said otherwise, its chassis is taken to have the name of its Node.
func (ps *Ports) chassisOf(r *derive.Run, node string) string {
	name := ps.chassisNames.OrZero(r, node)
	// Kubernetes lets each host annotate any Node, and so name itself on another's.
	if ps.chassisNames.Has(r, name) {
		return node
	}
	return cmp.Or(name, node)
}

// A namespaceSubnet says that a namespace has a port in a Subnet.
type namespaceSubnet struct{ namespace, subnet string }

// SubnetsWith returns those in which a namespace has ports.
func (ps *Ports) SubnetsWith(r *derive.Run, namespace string) (subnets []string) {
	for _, place := range ps.subnetsByNamespace.Keys(r, namespace) {
		subnets = append(subnets, place.subnet)
	}
	return subnets
}

func (ps *Ports) limitBandwidth(r *derive.Run, e *endpoint.Endpoint, subnet string) {
	const priority = 1000
	for _, direction := range []objects.Direction{objects.Ingress, objects.Egress} {
		limit, _ := e.Meta.Bandwidth(direction) // its status has the fault
		if limit.Rate > 0 {
			row := owned.Limit{Bandwidth: limit, Port: e.PortName, Direction: direction, Priority: priority}
			ps.switches.AddLimit(r, subnet, e.Key, row)
		}
	}
}

// recordOf returns the external_ids from which a later controller knows what an endpoint has.
func recordOf(e *endpoint.Endpoint, station, subnet string) map[string]string {
	ids := owned.By(e.Key)
	ids[endpoint.StationKey] = station
	ids[owned.UIDKey] = string(e.Owner.UID)
	ids[endpoint.SubnetKey] = subnet
	if e.Owner.StatefulSet != "" {
		ids[endpoint.SetKey] = e.Owner.StatefulSet
	}
	if e.Owner.Machine != "" {
		ids[endpoint.MachineKey] = e.Owner.Machine
	}
	return ids
}

// addReservation writes a port that is only a record: it has no addresses, and waits for no host.
func (ps *Ports) addReservation(r *derive.Run, e *endpoint.Endpoint, a Assignment) {
	t := nb.LogicalSwitchPortTable
	ps.switches.AddPort(r, a.Port.Subnet, e.PortName, t.Type.Is("localport"), t.Enabled.Is(false),
		owned.ExternalIDs.Is(recordOf(e, a.station().String(), a.Port.Subnet)))
}

func (ps *Ports) addPort(r *derive.Run, e *endpoint.Endpoint, a Assignment, security []string) {
	station := a.station().String()
	ids := recordOf(e, station, a.Port.Subnet)
	if labels := ps.endpoints.LabelsForHosts(e); labels != "" {
		ids[observe.LabelsKey] = labels
	}
	var kind string
	var options map[string]string
	if e.Role == endpoint.Gateway {
		kind = "router"
		options = map[string]string{"router-port": ps.addRouterSide(r, e, a), "nat-addresses": "router"}
	} else if a.Waits.IsRefused() {
		options = map[string]string{"iface-id-ver": endpoint.Stopped}
	} else {
		options = ps.bindingOptions(r, e, a.IPs(), slices.Contains(security, station))
	}
	addresses := []string{station}
	if bridges(r, e, security) {
		addresses = append(addresses, "unknown")
	}
	t := nb.LogicalSwitchPortTable
	dhcp := ps.topology.DhcpOptionsOf(r, e, a.Port.Subnet)
	ps.switches.AddPort(r, a.Port.Subnet, e.PortName, t.Type.Is(kind), t.Addresses.Is(addresses...), t.PortSecurity.Is(security...),
		t.DHCPv4Options.IsOrUnset(dhcp.V4), t.DHCPv6Options.IsOrUnset(dhcp.V6), t.Options.Is(options), owned.ExternalIDs.Is(ids))
}

func (ps *Ports) addRouterSide(r *derive.Run, e *endpoint.Endpoint, a Assignment) (port string) {
	var networks []netip.Prefix
	for _, assigned := range a.Port.Addresses {
		networks = append(networks, assigned.IP)
	}
	return ps.routers.AddPort(r, e.Router, e.Side, a.Port.MAC, networks, owned.ExternalIDs.Is(owned.By(e.Key)))
}

func (ps *Ports) bindingOptions(r *derive.Run, e *endpoint.Endpoint, ips []netip.Addr, isSecured bool) map[string]string {
	// The version keeps the interface of an earlier Pod of this name from binding.
	options := map[string]string{}
	if version := e.Version(); version != "" {
		options["iface-id-ver"] = version
	}
	if chassis := ps.chassisOf(r, e.Node); chassis != "" {
		options["requested-chassis"] = chassis
	}
	if e.NextNode != "" {
		options["requested-chassis"] += "," + ps.chassisOf(r, e.NextNode)
		options["activation-strategy"] = "rarp"
	}
	if e.Role == endpoint.Host && len(ips) > 0 {
		options[balance.EntryOption] = fmt.Sprint(balance.EntranceOf(ips[0]))
	}
	// No ACL sees router advertisements.
	if isSecured && ipam.OfFamily(ips, false).IsValid() {
		options[objects.RouterGuardOption] = "true"
	}
	return options
}
