package node

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// rules is the node's program on the engine, and the tables that its features share.
type rules struct {
	identity
	engine *derive.Engine
	sb     *rows.Feed
	// registration can be written at any time, status only once the flows are in.
	registration, status *rows.Sink

	settings *derive.Input[rows.Only, settings]
	// interfaces holds those of the bridge, and the patches on others that lead to it.
	interfaces *derive.Input[string, vswitch.Interface]
	bridges    *derive.Input[string, struct{}]
	bridgeIDs  *derive.Input[string, string]
	// tunnelField holds the Geneve option that carries the logical ports.
	tunnelField *derive.Input[rows.Only, of.Field]
	// stale has its key while the flows are restored from a view that may be outdated.
	stale *derive.Input[rows.Only, struct{}]
	// userspace has its key if the bridge is on that datapath.
	userspace *derive.Input[rows.Only, struct{}]

	chassisTables
	portTables
	gatewayTables
	bindingTables
	tunnelTables
	localnetTables
	switchPortTables
	zoneTables
	resourceTables
	neighborTables
	serviceTables
	fallbackTables
	logicalFlows *derive.Table[ovsdb.UUID, logicalFlow]
	// redirections holds what must be flushed from conntrack when it goes.
	redirections *derive.Table[of.Redirection, struct{}]
	// udpVIPs holds those whose earlier senders must be flushed when they come.
	udpVIPs *derive.Table[netip.AddrPort, struct{}]

	needs  derive.Set[need]
	needed *derive.Table[need, struct{}]
	wanted *derive.Collector[of.FlowKey, flowPart]
	// changedFlows holds the keys that the bridge has not been given yet.
	changedFlows map[of.FlowKey]struct{}
	// spills counts the further flows that a key has been given.
	spills map[of.FlowKey]int
}

func newRules(id identity, reporter derive.Reporter) *rules {
	e := derive.New(reporter)
	n := &rules{
		identity: id, engine: e, sb: rows.NewFeed(e),
		settings:         derive.NewInput[rows.Only, settings](e, "settings"),
		interfaces:       derive.NewInput[string, vswitch.Interface](e, "interface"),
		bridgeIDs:        derive.NewInput[string, string](e, "bridge key"),
		tunnelField:      derive.NewInput[rows.Only, of.Field](e, "Geneve option"),
		stale:            derive.NewInput[rows.Only, struct{}](e, "stale view"),
		userspace:        derive.NewInput[rows.Only, struct{}](e, "userspace datapath"),
		bridges:          derive.NewInput[string, struct{}](e, "bridge"),
		needs:            derive.NewSet[need](e, "needed rows"),
		wanted:           derive.NewCollector[of.FlowKey, flowPart](e, "flow"),
		switchPortTables: switchPortTables{wantedPorts: derive.NewCollector[string, vswitch.Port](e, "Open vSwitch port")},
	}
	n.kept = derive.NewInput[ovsdb.UUID, flowSource](e, "kept flow")
	n.refused = derive.NewInput[ovsdb.UUID, refusal](e, "refused row")
	n.settings.Describe(func(rows.Only) string { return "the external_ids of Open vSwitch" })
	n.registration, n.status = rows.NewSink(n.sb, reporter), rows.NewSink(n.sb, reporter)

	n.declareChassis()
	n.declarePorts()
	n.declareGatewayGroups()
	n.declareTunnels()
	n.declareBindings()
	n.declareDatapaths()
	n.declareLocalnets()
	n.declareSwitchPorts()
	n.declareZones()
	n.declareZoneLimits()

	n.declareLogicalFlows()
	n.declareInterfaceStatus()
	n.declarePhysicalFlows()
	n.declareLocalnetFlows()
	n.declareTunnelGuard()
	n.declareFlooding()
	n.declarePortSecurity()
	n.declareNeighbors()
	n.declareBalancers()
	n.declareServices()

	n.needed = derive.Distinct(n.needs)
	n.declareFlowTable()
	n.registration.Seal()
	n.status.Seal()
	return n
}
