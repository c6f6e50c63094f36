// Package chassis is the life of a chassis as the Southbound records it: what it
// holds, draining and deleting it, and asking its agent. The command line and the
// roles share it.
package chassis

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// Keys of a Chassis row's external_ids.
const (
	// DrainedKey holds a Reason. northd then ranks the chassis last among a port's gateways.
	DrainedKey = "kiln-drained"
	// NodeKey names the Node object with which the chassis goes.
	NodeKey = "kiln-node"
)

// NorthdKey, in the options of SB_Global, says that kiln's northd has written them.
const NorthdKey = "kiln-northd"

// Keys of a Chassis row's other_config, and the option that makes a gateway.
const (
	// TunnelFromKey, on a chassis of another zone or cluster, lists those here that tunnel to it, or is "*".
	TunnelFromKey = "kiln-tunnel-from"
	// AgentKey marks a chassis that runs kiln, and so answers requests and echoes.
	AgentKey      = "kiln-agent"
	CMSOptionsKey = "ovn-cms-options"
	GatewayOption = "enable-chassis-as-gw"
)

// Reason is why a chassis is drained.
type Reason string

// The reasons.
const (
	NotDrained Reason = ""
	ByOperator Reason = "operator"
	// ByRole lasts for as long as a former gateway is none.
	ByRole Reason = "role"
	// BySelector precedes the removal of a host that is not to be a chassis.
	BySelector Reason = "selector"
)

// Tables are those that this package reads.
var Tables = []string{"SB_Global", "Chassis", "Chassis_Private", "Encap", "Port_Binding", "HA_Chassis_Group", "HA_Chassis"}

// DrainOf returns why a chassis is drained.
func DrainOf(c sb.Chassis) Reason { return Reason(c.ExternalIDs().Get(DrainedKey)) }

// RunsKiln reports whether the chassis's agent is kiln.
func RunsKiln(c sb.Chassis) bool { return c.OtherConfig().Get(AgentKey) == "true" }

// Named returns the row of a name. Its Row is nil if there is none.
func Named(data *ovsdb.Snapshot, name string) sb.Chassis {
	for c := range sb.ChassisTable.All(data) {
		if c.Name() == name {
			return c
		}
	}
	return sb.Chassis{}
}

// Find takes the name of a chassis, or else of its Node or its host.
func Find(data *ovsdb.Snapshot, name string) (sb.Chassis, error) {
	if c := Named(data, name); c.Row != nil {
		return c, nil
	}
	var found []sb.Chassis
	for c := range sb.ChassisTable.All(data) {
		if c.ExternalIDs().Get(NodeKey) == name || c.Hostname() == name {
			found = append(found, c)
		}
	}
	if len(found) != 1 {
		return sb.Chassis{}, fmt.Errorf("expected one chassis, Node or host named %q, and found %d: see `kiln chassis list`", name,
			len(found))
	}
	return found[0], nil
}

// Endpoints returns a chassis's tunnel addresses.
func Endpoints(data *ovsdb.Snapshot, c sb.Chassis) (ips []string) {
	for id := range c.Encaps().All() {
		ips = append(ips, sb.Encap{Row: data.Row(sb.EncapTable.Name, id)}.IP())
	}
	return slices.Compact(slices.Sorted(slices.Values(ips)))
}

// SetID returns what gives a row a value in its external_ids. An empty one removes the key.
func SetID(row *ovsdb.Row, key, value string) ovsdb.Op {
	var add ovsdb.Datum
	if value != "" {
		add = ovsdb.MapOf(ovsdb.Pair{Key: ovsdb.AtomOf(key), Value: ovsdb.AtomOf(value)})
	}
	return ovsdb.Mutate(row.Table().Name, row.UUID(), "external_ids", ovsdb.SetOf(ovsdb.AtomOf(key)), add)
}

// Removal deletes a chassis. The database itself removes its endpoints, and lets go of its ports.
func Removal(name string) []ovsdb.Op {
	private := sb.ChassisPrivateTable
	return []ovsdb.Op{
		ovsdb.DeleteWhere(sb.ChassisTable.Table.Name, sb.ChassisTable.Name.Equals(name)),
		ovsdb.DeleteWhere(private.Table.Name, private.Name.Equals(name)),
	}
}

// Summary describes one chassis.
type Summary struct {
	Name     string   `json:"name"`
	Hostname string   `json:"hostname"`
	Node     string   `json:"node,omitempty"`
	EncapIPs []string `json:"encapIPs"`
	// Agent is kiln or other.
	Agent          string `json:"agent"`
	Gateway        bool   `json:"gateway"`
	Drained        Reason `json:"drained,omitempty"`
	BridgeMappings string `json:"bridgeMappings,omitempty"`
	Ports          int    `json:"ports"`
	GatewayPorts   int    `json:"gatewayPorts"`
	// Lag is how far its nb_cfg is behind the Southbound's.
	Lag int64 `json:"lag"`
}

// List describes every chassis, in order of name.
func List(data *ovsdb.Snapshot) []Summary {
	ports, gateways, progress := map[ovsdb.UUID]int{}, map[ovsdb.UUID]int{}, map[string]int64{}
	for p := range sb.PortBindingTable.All(data) {
		if holder, _ := p.Chassis(); isGatewayPort(p) {
			gateways[holder]++
		} else {
			ports[holder]++
		}
	}
	for p := range sb.ChassisPrivateTable.All(data) {
		progress[p.Name()] = p.NBCfg()
	}
	var newest int64
	for global := range sb.SBGlobalTable.All(data) {
		newest = global.NBCfg()
	}
	list := []Summary{}
	for c := range sb.ChassisTable.All(data) {
		s := Summary{
			Name: c.Name(), Hostname: c.Hostname(), Node: c.ExternalIDs().Get(NodeKey), EncapIPs: Endpoints(data, c), Agent: "other",
			Drained:        DrainOf(c),
			Gateway:        slices.Contains(ether.SplitList(c.OtherConfig().Get(CMSOptionsKey)), GatewayOption),
			BridgeMappings: c.OtherConfig().Get("ovn-bridge-mappings"),
			Ports:          ports[c.UUID()], GatewayPorts: gateways[c.UUID()], Lag: max(0, newest-progress[c.Name()]),
		}
		if RunsKiln(c) {
			s.Agent = "kiln"
		}
		list = append(list, s)
	}
	slices.SortFunc(list, func(a, b Summary) int { return cmp.Compare(a.Name, b.Name) })
	return list
}

// Some joins the first few of a list, for a message.
func Some(names []string) string {
	const shown = 5
	slices.Sort(names)
	if len(names) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:shown], ", "), len(names)-shown)
	}
	return strings.Join(names, ", ")
}
