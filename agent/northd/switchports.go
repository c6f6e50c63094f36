package northd

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// portKind is a Logical_Switch_Port's type.
type portKind string

const (
	vifPort      portKind = ""
	routerLink   portKind = "router"
	localnetPort portKind = "localnet"
	localPort    portKind = "localport"
	virtualPort  portKind = "virtual"
	externalPort portKind = "external"
	remotePort   portKind = "remote"
	switchLink   portKind = "switch"
	l2Gateway    portKind = "l2gateway"
)

var portKinds = []portKind{vifPort, routerLink, localnetPort, localPort, virtualPort, externalPort, remotePort, switchLink, l2Gateway}

// A switchPort is a Logical_Switch_Port of a type that kiln implements.
type switchPort struct {
	name     string
	kind     portKind
	onSwitch ovsdb.UUID
	enabled  bool
	stations []ether.Station
	// dynamic is what the port gives of an entry that northd must complete.
	dynamic *ether.Station
	tag     int64
	// unknown means that any address may be behind the port, and learns that the switch finds out which.
	unknown, learns bool
	// silent means that the switch must not answer ARP and ND for it.
	silent                       bool
	floodsStreams, floodsReports bool
	hasRate                      bool
	// Of a routerLink. They are zero while the router's port is missing.
	peer    string
	gateway ether.Station
	// proxy is the addresses for which the switch answers in the router's name.
	proxy ether.Station
	// farEnd is the port of another switch to which a switchLink leads.
	farEnd string
	// entrance is the option of a host's port.
	entrance string
}

func (n *northd) declareSwitchPorts() {
	n.claimColumns("Logical_Switch", "ports")
	n.claimOptions("Logical_Switch", "subnet exclude_ips ipv6_prefix mac_only")
	n.claimColumns("Logical_Switch_Port", "name type addresses dynamic_addresses enabled parent_name tag_request tag peer")
	n.claimOptions("Logical_Switch_Port", "router-port network_name l2gateway-chassis")
	switches := derive.ByRight(rows.ReadMembers(n.nb, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.Ports))
	n.switchPorts = n.assign(derive.Map(n.switchPortRows, "switch port",
		func(r *derive.Run, id ovsdb.UUID, row nb.LogicalSwitchPort) (switchPort, bool) {
			onSwitch, ok := parentOf(r, switches, id)
			if !ok || !n.bound.Has(r, onSwitch) || !isUsableName(r, row.Name()) {
				return switchPort{}, false
			}
			return n.parseSwitchPort(r, onSwitch, row)
		}))
	n.switchPortsByName = derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (string, bool) { return p.name, true })
	n.linksByPeer = derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (string, bool) { return p.peer, p.peer != "" })
	n.links = derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (ovsdb.UUID, bool) { return p.onSwitch, p.peer != "" })
	// A virtual port's address has the MAC of whichever parent claims it.
	n.residents = derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (ovsdb.UUID, bool) {
		return p.onSwitch, p.enabled && p.kind != routerLink && p.kind != virtualPort
	})
	n.localnets = derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (ovsdb.UUID, bool) {
		return p.onSwitch, p.kind == localnetPort
	})
}

func (n *northd) parseSwitchPort(r *derive.Run, onSwitch ovsdb.UUID, row nb.LogicalSwitchPort) (p switchPort, ok bool) {
	get := row.Options().Get
	p = switchPort{
		name: row.Name(), kind: portKind(row.Type()), onSwitch: onSwitch, enabled: isEnabled(row.Enabled()),
		silent:        ovsdb.IsTrue(get("disable_arp_nd_rsp")),
		floodsStreams: ovsdb.IsTrue(get("mcast_flood")), floodsReports: ovsdb.IsTrue(get("mcast_flood_reports")),
		entrance: get(balance.EntryOption), hasRate: strings.Trim(get("qos_min_rate")+get("qos_max_rate"), "0") != "",
	}
	if !slices.Contains(portKinds, p.kind) {
		r.Problem("the type %q is not implemented, so the port is left out", row.Type())
		return p, false
	}
	if n.routerPortsByName.Count(r, p.name) > 0 {
		r.Problem("a router port has the same name, so this port is left out")
		return p, false
	}
	if p.kind == routerLink {
		if _, peer, ok := n.routerPortsByName.First(r, get("router-port")); ok {
			p.peer, p.gateway, p.proxy = peer.name, peer.Station, parseProxy(r, get("arp_proxy"), peer.MAC)
		} else {
			r.Problem("options:router-port names %q, which is no port of a working router", get("router-port"))
		}
	}
	if p.kind == switchLink {
		p.farEnd, _ = row.Peer()
		p.unknown = true
	}
	if p.kind == l2Gateway && get("l2gateway-chassis") == "" {
		r.Problem("it leads nowhere without options:l2gateway-chassis")
	}
	if (p.kind == localnetPort || p.kind == l2Gateway) && get("network_name") == "" {
		r.Problem("it leads nowhere without options:network_name")
	}
	for text := range row.Addresses().All() {
		p.addAddress(r, text)
	}
	// Port security fixes the addresses, so there is nothing to learn.
	mayLearn := p.kind == vifPort || p.kind == switchLink || p.kind == localnetPort && ovsdb.IsTrue(get("localnet_learn_fdb"))
	p.learns = mayLearn && p.unknown && row.PortSecurity().Len() == 0
	return p, true
}

func parseProxy(r *derive.Run, text string, routerMAC ether.MAC) ether.Station {
	words := ether.SplitList(text)
	if len(words) == 0 {
		return ether.Station{}
	}
	if _, err := ether.ParseMAC(words[0]); err != nil {
		text = routerMAC.String() + " " + text
	}
	proxy, err := ether.ParseStation(text)
	if err != nil {
		r.Problem("options:arp_proxy: %v", err)
	}
	return proxy
}

func (p *switchPort) addAddress(r *derive.Run, text string) {
	words := strings.Fields(text)
	switch at := slices.Index(words, "dynamic"); {
	case text == "unknown":
		p.unknown = true
	case text == string(routerLink) && p.kind == routerLink:
		if p.peer != "" {
			p.stations = append(p.stations, p.gateway)
		}
	case at >= 0:
		words[at] = ""
		if at == 0 {
			words[0] = ether.MAC{}.String()
		}
		if station, err := ether.ParseStation(strings.Join(words, " ")); err != nil {
			r.Problem("addresses: %v", err)
		} else if p.dynamic != nil {
			r.Problem("addresses: only one entry can be dynamic, so %q is left out", text)
		} else {
			p.dynamic = &station
		}
	default:
		station, err := ether.ParseStation(text)
		if err != nil {
			r.Problem("addresses: %v", err)
		}
		if err == nil || !station.MAC.IsZero() {
			p.stations = append(p.stations, station)
		}
	}
}

// eachAddress yields each IP address with its MAC.
func (p switchPort) eachAddress(yield func(netip.Addr, ether.MAC) bool) {
	for _, station := range p.stations {
		for _, ip := range station.IPs {
			if !yield(ip.Addr(), station.MAC) {
				return
			}
		}
	}
}

// farEndOf returns the other end of a switchLink, if the two name each other.
func (n *northd) farEndOf(r *derive.Run, p switchPort) (switchPort, bool) {
	if p.kind != switchLink {
		return switchPort{}, false
	}
	_, far, _ := n.switchPortsByName.First(r, p.farEnd)
	return far, far.farEnd == p.name && far.onSwitch != p.onSwitch
}
