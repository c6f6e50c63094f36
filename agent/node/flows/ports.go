package flows

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// PortKind is a Port_Binding's type.
type PortKind string

const (
	vifPort   PortKind = ""
	patchPort PortKind = "patch"
	// A gatewayPort is a patch that exists on one chassis.
	gatewayPort PortKind = "l3gateway"
	// A redirectPort is the instance of a distributed router port on its gateway.
	redirectPort PortKind = "chassisredirect"
	localnetPort PortKind = "localnet"
	localPort    PortKind = "localport"
	virtualPort  PortKind = "virtual"
	externalPort PortKind = "external"
	RemotePort   PortKind = "remote"
	// An l2Gateway leads to a physical network from one chassis.
	l2Gateway PortKind = "l2gateway"
)

// A port is what flows need of a Port_Binding.
type port struct {
	Name     string
	kind     PortKind
	datapath ovsdb.UUID
	key      uint32
	// peer is the other end of a patch, or the port that a redirectPort stands for.
	peer string
	// pinnedTo names the chassis of a gatewayPort or an l2Gateway.
	pinnedTo string
	// redirect names the redirectPort of a router's port. If that alwaysRedirects,
	// only its gateways need the switch behind it.
	redirect        string
	alwaysRedirects bool
	// isBridged means that a redirectPort is reached by the physical network.
	isBridged bool
	// group is the HA_Chassis_Group of a redirectPort or an externalPort.
	group ovsdb.UUID
	// encap is the endpoint at which its chassis wants its packets, or zero for the usual one.
	encap ovsdb.UUID
	// exchanges marks a gateway's port of a router with dynamic routing.
	exchanges bool
}

type portTables struct {
	BindingRows *derive.Table[ovsdb.UUID, sb.PortBinding]
	Ports       *derive.Table[ovsdb.UUID, port]
	portsByName *derive.Index[string, ovsdb.UUID, port]

	// datapaths holds those that this host needs, and keys the tunnel keys of
	// their ports and multicast groups.
	datapaths *derive.Table[ovsdb.UUID, datapath]
	keys      *derive.Table[derive.Pair[ovsdb.UUID, string], uint32]
	groupRows *derive.Table[ovsdb.UUID, sb.MulticastGroup]
	// scopes holds those datapaths and the groups with any of them, and whether they are routers.
	scopes       *derive.Table[ovsdb.UUID, bool]
	coverage     *derive.Table[coverage, struct{}]
	scopeMembers *derive.Index[ovsdb.UUID, coverage, struct{}]
}

func (n *Rules) declarePorts() {
	n.BindingRows = rows.Read(n.South, sb.PortBindingTable.Table)
	n.Ports = derive.Map(n.BindingRows, "port", func(_ *derive.Run, _ ovsdb.UUID, row sb.PortBinding) (port, bool) {
		options := row.Options()
		p := port{
			Name: row.LogicalPort(), kind: PortKind(row.Type()), datapath: row.Datapath(), key: uint32(row.TunnelKey()),
			peer:     options.Get("peer") + options.Get("distributed-port"),
			pinnedTo: options.Get("l3gateway-chassis") + options.Get("l2gateway-chassis"),

			redirect: options.Get("chassis-redirect-port"), alwaysRedirects: ovsdb.IsTrue(options.Get("always-redirect")),
			isBridged: options.Get("redirect-type") == "bridged",
		}
		p.group, _ = row.HAChassisGroup()
		p.encap, _ = row.Encap()
		p.exchanges = ovsdb.IsTrue(options.Get("dynamic-routing"))
		return p, true
	})
	n.portsByName = derive.NewIndex(n.Ports, func(_ ovsdb.UUID, p port) (string, bool) { return p.Name, true })
}

// stationsOf returns the addresses that a row spells out.
func stationsOf(row sb.PortBinding) (stations []ether.Station) {
	for text := range row.MAC().All() {
		if station, _ := ether.ParseStation(text); !station.MAC.IsZero() {
			stations = append(stations, station)
		}
	}
	return stations
}
