// Package trace follows the first packet of an imagined connection through the
// Southbound's logical flows, from chassis to chassis, and names the objects that
// decide its fate. It reads the flows of stock's northd too.
package trace

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/node/hostnet"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// SouthTables are those that a trace reads.
var SouthTables = []string{
	"Datapath_Binding", "Port_Binding", "Multicast_Group", "Logical_Flow", "Logical_DP_Group", "Address_Set", "Port_Group", "Chassis",
	"MAC_Binding", "Static_MAC_Binding",
}

// Network is the databases, indexed for tracing.
type Network struct {
	// Hosts, if set, lets a trace go through hosts. It is called only for one that meets any, and may return nil.
	Hosts func() *hostnet.Model
	// Pod, if set, returns the addresses of a Pod that has no port here, as in another zone.
	Pod func(path string) []netip.Addr
	// Left is what other plugins do, of which a trace knows nothing.
	Left objects.Left

	north, south   *ovsdb.Snapshot
	origins        Origins
	ports          map[string]sb.PortBinding
	keys           map[member]uint32
	names          map[slot]string
	groups         map[slot]sb.MulticastGroup
	addressSets    map[string]sb.AddressSet
	portGroups     map[string]sb.PortGroup
	flows, ordered map[table][]sb.LogicalFlow
	compiled       map[placedFlow]compiledFlow

	// These have ports in order of name: by their datapath, by their owner, and those to physical networks.
	portsOn   map[ovsdb.UUID][]sb.PortBinding
	portsOf   map[string][]sb.PortBinding
	localnets []sb.PortBinding
	// These are filled as they are needed: by port, and by a router's datapath.
	responders map[string]map[netip.Addr]responder
	translated map[ovsdb.UUID][]translated
}

type member struct {
	datapath ovsdb.UUID
	name     string
}

type slot struct {
	datapath ovsdb.UUID
	key      uint32
}

// A table is one of a datapath, or of a group of them.
type table struct {
	scope    ovsdb.UUID
	pipeline string
	number   int
}

// Origins returns those of its flows.
func (n *Network) Origins() Origins { return n.origins }

// NewNetwork indexes the databases. Without the Northbound, which may be nil, no objects are named.
func NewNetwork(north, south *ovsdb.Snapshot) *Network {
	n := &Network{
		north: north, south: south, origins: NewOrigins(north), ports: map[string]sb.PortBinding{}, keys: map[member]uint32{},
		names:  map[slot]string{},
		groups: map[slot]sb.MulticastGroup{}, addressSets: map[string]sb.AddressSet{}, portGroups: map[string]sb.PortGroup{},
		flows:    map[table][]sb.LogicalFlow{},
		compiled: map[placedFlow]compiledFlow{}, ordered: map[table][]sb.LogicalFlow{},
	}
	for p := range Bindings(north, south) {
		key := uint32(p.TunnelKey())
		n.ports[p.LogicalPort()], n.keys[member{p.Datapath(), p.LogicalPort()}], n.names[slot{p.Datapath(), key}] = p, key, p.LogicalPort()
	}
	n.indexPorts()
	for g := range sb.MulticastGroupTable.All(south) {
		key := uint32(g.TunnelKey())
		n.groups[slot{g.Datapath(), key}], n.keys[member{g.Datapath(), g.Name()}] = g, key
	}
	for s := range sb.AddressSetTable.All(south) {
		n.addressSets[s.Name()] = s
	}
	for g := range sb.PortGroupTable.All(south) {
		n.portGroups[g.Name()] = g
	}
	for f := range sb.LogicalFlowTable.All(south) {
		scope, ok := f.LogicalDatapath()
		if !ok {
			scope, _ = f.LogicalDPGroup()
		}
		at := table{scope, f.Pipeline(), int(f.TableID())}
		n.flows[at] = append(n.flows[at], f)
	}
	return n
}

func (n *Network) indexPorts() {
	n.portsOn = map[ovsdb.UUID][]sb.PortBinding{}
	n.portsOf = map[string][]sb.PortBinding{}
	n.responders = map[string]map[netip.Addr]responder{}
	n.translated = map[ovsdb.UUID][]translated{}
	for _, name := range slices.Sorted(maps.Keys(n.ports)) {
		p := n.ports[name]
		owner := p.ExternalIDs().Get(objects.OwnerKey)
		n.portsOn[p.Datapath()] = append(n.portsOn[p.Datapath()], p)
		n.portsOf[owner] = append(n.portsOf[owner], p)
		if p.Type() == "localnet" {
			n.localnets = append(n.localnets, p)
		}
	}
}

// flowsIn returns those of a datapath's table, the highest priority first.
func (n *Network) flowsIn(datapath ovsdb.UUID, pipeline lflow.Pipeline, number int) []sb.LogicalFlow {
	at := table{datapath, pipeline.String(), number}
	if flows, isKnown := n.ordered[at]; isKnown {
		return flows
	}
	flows := slices.Clone(n.flows[at])
	for g := range sb.LogicalDPGroupTable.All(n.south) {
		if g.Datapaths().Has(datapath) {
			flows = append(flows, n.flows[table{g.UUID(), pipeline.String(), number}]...)
		}
	}
	// Open vSwitch may take either of two that overlap. Here it is the one that package reach takes.
	slices.SortStableFunc(flows, func(a, b sb.LogicalFlow) int {
		return cmp.Or(cmp.Compare(b.Priority(), a.Priority()), cmp.Compare(a.Actions(), b.Actions()))
	})
	n.ordered[at] = flows
	return flows
}

func (n *Network) datapath(id ovsdb.UUID) sb.DatapathBinding {
	return sb.DatapathBinding{Row: n.south.Row(sb.DatapathBindingTable.Name, id)}
}

func (n *Network) describe(id ovsdb.UUID) string {
	ids := n.datapath(id).ExternalIDs()
	if ids.Get("logical-router") != "" {
		return "router " + ids.Get("name")
	}
	return "switch " + ids.Get("name")
}

// holder returns the name of the chassis that has a port, or nothing.
func (n *Network) holder(p sb.PortBinding) string {
	id, _ := p.Chassis()
	return n.chassisName(id)
}

func (n *Network) chassisName(id ovsdb.UUID) string {
	return sb.Chassis{Row: n.south.Row(sb.ChassisTable.Table.Name, id)}.Name()
}

// A place is a datapath on a chassis. It is the lflow.Env there.
type place struct {
	*Network
	on      ovsdb.UUID
	chassis string
}

// A compiledFlow is what a chassis makes of a logical flow.
type compiledFlow struct {
	products []lflow.Product
	actions  lflow.Actions
}

// compile does as a chassis that has no earlier version of the flow to keep.
func (p place) compile(flow sb.LogicalFlow) compiledFlow {
	at := placedFlow{place: p, flow: flow.UUID()}
	compiled, ok := p.compiled[at]
	if !ok {
		compiled = p.compileAnew(flow)
		p.compiled[at] = compiled
	}
	return compiled
}

type placedFlow struct {
	place place
	flow  ovsdb.UUID
}

func (p place) compileAnew(flow sb.LogicalFlow) compiledFlow {
	effect := lflow.EffectOf(flow.Actions())
	match, matchErr := lflow.ParseMatch(flow.Match())
	actions, actionsErr := lflow.ParseActions(flow.Actions())
	if matchErr == nil && actionsErr == nil {
		// A flow applies only to packets that have the fields which its actions use.
		products, _, err := lflow.Compile(nil, lflow.And(match, actions.Prerequisite()), effect, p)
		if err == nil {
			return compiledFlow{products: products, actions: actions}
		}
	}
	if effect == lflow.Restricts {
		return compiledFlow{products: lflow.Closure(nil, flow.Match(), p)}
	}
	return compiledFlow{}
}

func (p place) PortKey(name string) (uint32, bool) {
	key, ok := p.keys[member{p.on, name}]
	return key, ok
}

func (p place) AddressSet(name string) ([]string, bool) {
	set, ok := p.addressSets[name]
	return set.Addresses().Slice(), ok
}

func (p place) PortGroup(name string) ([]string, bool) {
	group, ok := p.portGroups[fmt.Sprintf("%d_%s", p.datapath(p.on).TunnelKey(), name)]
	return group.Ports().Slice(), ok
}

func (p place) IsResident(name string) bool {
	return p.chassis != "" && p.holder(p.ports[name]) == p.chassis
}
