// Package topology draws the logical network: routers, their switches and
// gateways, the ports on those, and what they translate.
package topology

import (
	"cmp"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// The tables that Of reads.
var (
	NorthTables = []string{
		"Logical_Router", "Logical_Router_Port", "Logical_Switch", "Logical_Switch_Port", "Gateway_Chassis", "HA_Chassis_Group",
		"HA_Chassis", "NAT", "Load_Balancer", "Load_Balancer_Group", "Port_Group", "DNS",
	}
	SouthTables = []string{"Port_Binding", "Chassis"}
)

// Topology is the whole network, with each list in order of name.
type Topology struct {
	Routers  []Router `json:"routers"`
	Switches []Switch `json:"switches"`
}

// Router is a logical router. Object, here and below, is what the controller made it for, and Alias its name in Neutron or Incus.
type Router struct {
	Name   string `json:"name"`
	Alias  string `json:"alias,omitempty"`
	Object string `json:"object,omitempty"`
	// Chassis is that of a gateway router.
	Chassis   string     `json:"chassis,omitempty"`
	Links     []Link     `json:"links"`
	NAT       []NAT      `json:"nat,omitempty"`
	Balancers []Balancer `json:"loadBalancers,omitempty"`
}

// Link is a router's port.
type Link struct {
	Name     string   `json:"name"`
	Networks []string `json:"networks"`
	// At most one is set: what the port leads to.
	Switch string `json:"switch,omitempty"`
	Router string `json:"router,omitempty"`
	// Gateways are the chassis that may serve the port, and Active the one that does.
	Gateways []string `json:"gateways,omitempty"`
	Active   string   `json:"active,omitempty"`
}

// Switch is a logical switch.
type Switch struct {
	Name   string `json:"name"`
	Alias  string `json:"alias,omitempty"`
	Object string `json:"object,omitempty"`
	// Networks are those that the switch or its ports state. A router's Link may have others.
	Networks []string `json:"networks,omitempty"`
	// Gateways are the Nodes by which a centralized Subnet leads out.
	Gateways string `json:"gateways,omitempty"`
	Ports    []Port `json:"ports"`
	// Balancers leaves out those of Services and Pods.
	Balancers []Balancer `json:"loadBalancers,omitempty"`
}

func objectOf(ids ovsdb.Map[string, string]) string {
	return strings.Replace(ids.Get(objects.OwnerKey), "/", " ", 1)
}

// Of reads the databases. Gateways holds, by the name of a Subnet, its Nodes that lead out.
func Of(north, south *ovsdb.Snapshot, gateways map[string]string) Topology {
	ports := newPorts(north, south)
	ofSwitches := newBalancers(north, isOfNoService)
	ofRouters := newBalancers(north, func(nb.LoadBalancer) bool { return true })
	t := Topology{Routers: []Router{}, Switches: []Switch{}}
	switchOf := map[string]string{}
	for row := range nb.LogicalSwitchTable.All(north) {
		s := Switch{
			Name: cmp.Or(row.Name(), row.UUID().String()), Object: objectOf(row.ExternalIDs()), Gateways: gateways[row.Name()],
			Ports: []Port{}, Balancers: ofSwitches.of(row.LoadBalancer(), row.LoadBalancerGroup()),
			Alias: row.ExternalIDs().Get("neutron:network_name"), Networks: networksOf(north, row),
		}
		for id := range row.Ports().All() {
			p := nb.LogicalSwitchPort{Row: north.Row(nb.LogicalSwitchPortTable.Table.Name, id)}
			if p.Type() == "router" {
				switchOf[p.Options().Get("router-port")] = s.Name
				continue
			}
			s.Ports = append(s.Ports, ports.of(p))
		}
		slices.SortFunc(s.Ports, func(a, b Port) int { return cmp.Compare(a.Name, b.Name) })
		t.Switches = append(t.Switches, s)
	}
	routerOf := map[string]string{}
	for row := range nb.LogicalRouterTable.All(north) {
		r := Router{
			Name: cmp.Or(row.Name(), row.UUID().String()), Object: objectOf(row.ExternalIDs()), Chassis: row.Options().Get("chassis"),
			Links: []Link{}, NAT: natOf(north, row), Balancers: ofRouters.of(row.LoadBalancer(), row.LoadBalancerGroup()),
			Alias: row.ExternalIDs().Get("neutron:router_name"),
		}
		for id := range row.Ports().All() {
			p := nb.LogicalRouterPort{Row: north.Row(nb.LogicalRouterPortTable.Table.Name, id)}
			peer, _ := p.Peer()
			routerOf[p.Name()] = r.Name
			r.Links = append(r.Links, Link{
				Name: p.Name(), Networks: p.Networks().Slice(), Switch: switchOf[p.Name()], Router: peer, Gateways: gatewaysOf(north, p),
				Active: ports.holder("cr-" + p.Name()),
			})
		}
		slices.SortFunc(r.Links, func(a, b Link) int { return cmp.Compare(a.Name, b.Name) })
		t.Routers = append(t.Routers, r)
	}
	for _, r := range t.Routers {
		for i, link := range r.Links {
			r.Links[i].Router = routerOf[link.Router]
		}
	}
	slices.SortFunc(t.Routers, func(a, b Router) int { return cmp.Compare(a.Name, b.Name) })
	slices.SortFunc(t.Switches, func(a, b Switch) int { return cmp.Compare(a.Name, b.Name) })
	return t
}

func networksOf(north *ovsdb.Snapshot, s nb.LogicalSwitch) (networks []string) {
	stated := strings.Fields(s.OtherConfig().Get("subnet"))
	for id := range s.Ports().All() {
		p := nb.LogicalSwitchPort{Row: north.Row(nb.LogicalSwitchPortTable.Table.Name, id)}
		stated = append(stated, strings.Fields(p.ExternalIDs().Get("neutron:cidrs"))...)
	}
	for _, text := range stated {
		network, err := netip.ParsePrefix(text)
		if err == nil {
			networks = append(networks, network.Masked().String())
		}
	}
	slices.Sort(networks)
	return slices.Compact(networks)
}

func gatewaysOf(north *ovsdb.Snapshot, p nb.LogicalRouterPort) (names []string) {
	for id := range p.GatewayChassis().All() {
		names = append(names, nb.GatewayChassis{Row: north.Row(nb.GatewayChassisTable.Table.Name, id)}.ChassisName())
	}
	group, _ := p.HAChassisGroup()
	for id := range (nb.HAChassisGroup{Row: north.Row(nb.HAChassisGroupTable.Table.Name, group)}).HAChassis().All() {
		names = append(names, nb.HAChassis{Row: north.Row(nb.HAChassisTable.Name, id)}.ChassisName())
	}
	slices.Sort(names)
	return names
}
