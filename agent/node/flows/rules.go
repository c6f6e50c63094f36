// Package flows is the node's rules. They turn the Southbound and the host's interfaces into the
// flows, rows and ports that the host should have, and do no input or output: package node does that.
package flows

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	of "kiln/datapath/openflow"
	"kiln/datapath/wireguard"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// Rules is the node's program on the engine, and the tables that its features share.
type Rules struct {
	Identity
	Engine *derive.Engine
	South  *rows.Feed
	// Registration can be written at any time, status only once the flows are in.
	Registration, Status *rows.Sink

	Settings *derive.Input[rows.Only, Settings]
	// Interfaces holds those of the bridge, and the patches on others that lead to it.
	Interfaces *derive.Input[string, vswitch.Interface]
	Bridges    *derive.Input[string, struct{}]
	BridgeIDs  *derive.Input[string, string]
	// TunnelField holds the Geneve option that carries the logical ports.
	TunnelField *derive.Input[rows.Only, of.Field]
	// Stale has its key while the flows are restored from a view that may be outdated.
	Stale *derive.Input[rows.Only, struct{}]
	// Userspace has its key if the bridge is on that datapath.
	Userspace *derive.Input[rows.Only, struct{}]

	chassisTables
	portTables
	gatewayTables
	bindingTables
	tunnelTables
	encryptionTables
	localnetTables
	switchPortTables
	zoneTables
	resourceTables
	setTables
	neighborTables
	serviceTables
	fallbackTables
	exchangeTables
	recordingTables
	LogicalFlows *derive.Table[ovsdb.UUID, LogicalFlow]
	// Redirections holds what must be flushed from conntrack when it goes.
	Redirections *derive.Table[of.Redirection, struct{}]
	// UDPVIPs holds those whose earlier senders must be flushed when they come.
	UDPVIPs *derive.Table[netip.AddrPort, struct{}]

	variables *derive.Table[string, string]
	// Mirrors holds those with a port here.
	Mirrors *derive.Table[ovsdb.UUID, Mirror]

	needs needs
	// Conditions has those on each narrowed table.
	Conditions *derive.Table[string, []ovsdb.Condition]
	Wanted     *derive.Collector[of.FlowKey, FlowPart]
	// ChangedFlows holds the keys that the bridge has not been given yet.
	ChangedFlows *derive.Backlog[of.FlowKey, FlowPart]
	// spills counts the further flows that a key has been given.
	spills map[of.FlowKey]int
}

func New(id Identity, reporter derive.Reporter) *Rules {
	e := derive.New(reporter)
	n := &Rules{
		Identity: id, Engine: e, South: rows.NewFeed(e),
		Settings:         derive.NewInput[rows.Only, Settings](e, "settings"),
		Interfaces:       derive.NewInput[string, vswitch.Interface](e, "interface"),
		BridgeIDs:        derive.NewInput[string, string](e, "bridge key"),
		TunnelField:      derive.NewInput[rows.Only, of.Field](e, "Geneve option"),
		Stale:            derive.NewInput[rows.Only, struct{}](e, "stale view"),
		Userspace:        derive.NewInput[rows.Only, struct{}](e, "userspace datapath"),
		Bridges:          derive.NewInput[string, struct{}](e, "bridge"),
		needs:            needs{derive.NewCollector[string, Need](e, "needed rows")},
		Wanted:           derive.NewCollector[of.FlowKey, FlowPart](e, "flow"),
		switchPortTables: switchPortTables{wantedPorts: derive.NewCollector[string, vswitch.Port](e, "Open vSwitch port")},
	}
	n.Encryption = derive.NewInput[rows.Only, wireguard.Announcement](e, "encryption")
	n.Kept = derive.NewInput[ovsdb.UUID, FlowSource](e, "kept flow")
	n.Refused = derive.NewInput[ovsdb.UUID, Refusal](e, "refused row")
	n.Settings.Describe(func(rows.Only) string { return "the external_ids of Open vSwitch" })
	n.Registration = rows.NewSink(n.South, reporter)
	n.Status = rows.NewSink(n.South, reporter)

	n.declareChassis()
	n.declareNorthdRelease()
	n.declareVariables()
	n.declarePorts()
	n.declareGatewayGroups()
	n.declareEncryption()
	n.declareTunnels()
	n.declareWireGuard()
	n.declareBindings()
	n.declareDatapaths()
	n.declareLocalnets()
	n.declareMirrors()
	n.declareSwitchPorts()
	n.declareZones()
	n.declareZoneLimits()

	n.openRecording()
	n.declareLogicalFlows()
	n.declareRecording()
	n.declareInterfaceStatus()
	n.declarePhysicalFlows()
	n.declareLocalnetFlows()
	n.declareChassisMACs()
	n.declareRateFlows()
	n.declareTunnelGuard()
	n.declareFlooding()
	n.declarePortSecurity()
	n.declareNeighbors()
	n.declareBalancers()
	n.declareServices()
	n.declareExchange()
	n.declareTransitRouters()

	n.declareNeeds()
	n.declareFlowTable()
	n.Registration.Seal()
	n.Status.Seal()
	return n
}
