package owned

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/balance"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

const switchTable, routerTable = "Logical_Switch", "Logical_Router"

// Switches writes logical switches, with their ports, ACLs and QoS.
type Switches struct {
	rows    *rows.Owned[string]
	ports   *rows.Owned[string]
	portsOf *rows.Members[ovsdb.UUID]
	options *rows.Keys[string, string]
	acls    ByContent
	aclsOf  *rows.Members[ovsdb.UUID]
	qos     ByContent
	qosOf   *rows.Members[ovsdb.UUID]

	sink *rows.Sink
}

func newSwitches(sink *rows.Sink) *Switches {
	s := &Switches{sink: sink}
	t := nb.LogicalSwitchTable
	portTable, aclTable := nb.LogicalSwitchPortTable.Table.Name, nb.ACLTable.Table.Name
	s.rows = ByName(s.sink, switchTable)
	s.ports = ByName(s.sink, portTable)
	s.portsOf = Members(s.sink, switchTable, t.Ports, portTable)
	s.options = rows.OwnKeys(s.sink, plainTable(switchTable), t.OtherConfig, isAmong(
		"mcast_snoop", "mcast_querier", "mcast_eth_src", "mcast_ip4_src", "mcast_ip6_src", balance.ReturnKey, balance.HostsKey))
	s.acls = OwnByContent(s.sink, aclTable)
	s.aclsOf = Members(s.sink, switchTable, t.ACLs, aclTable)
	s.qos = OwnByContent(s.sink, nb.QoSTable.Name)
	s.qosOf = Members(s.sink, switchTable, t.QoSRules, nb.QoSTable.Name)
	return s
}

// Add makes one.
func (s *Switches) Add(r *derive.Run, name string, owner objects.Key) {
	s.rows.Want(r, name, nb.LogicalSwitchTable.Name.Is(name), ExternalIDs.Is(By(owner)))
}

// SetOption sets one key of a switch's other_config.
func (s *Switches) SetOption(r *derive.Run, name, key, value string) {
	s.options.Set(r, s.rows.Ref(r, name), key, value)
}

// Ref returns the UUID that a switch has, or will get.
func (s *Switches) Ref(r *derive.Run, name string) ovsdb.UUID { return s.rows.Ref(r, name) }

// AddQoS gives a switch a row of QoS. The rule, which may be empty, says in words which part of the owner that is for.
func (s *Switches) AddQoS(r *derive.Run, name string, owner objects.Key, rule string, columns ...ovsdb.Field) {
	s.qosOf.Add(r, s.rows.Ref(r, name), s.qos.wantFor(r, owner, rule, columns...))
}

// AddLimit drops what a switch gets beyond a bandwidth. Of those that match a packet in one direction, the highest priority counts.
func (s *Switches) AddLimit(r *derive.Run, name string, owner objects.Key, l Limit) {
	t := nb.QoSTable
	s.AddQoS(r, name, owner, l.Rule, t.Direction.Is(ACLDirections[l.Direction]), t.Priority.Is(l.Priority), t.Match.Is(l.match().String()),
		t.Bandwidth.Is(map[string]int64{"rate": l.Rate, "burst": l.Burst}))
}

// A Limit is for what one port receives or sends.
type Limit struct {
	objects.Bandwidth
	Port      string
	Direction objects.Direction
	Priority  int64
	// Only narrows it to some packets. Rule is as for AddQoS.
	Only []lflow.Match
	Rule string
}

func (l Limit) match() lflow.Match {
	on := lflow.Inport
	if l.Direction == objects.Ingress {
		on = lflow.Outport
	}
	if len(l.Only) == 0 {
		return on.Is(l.Port)
	}
	return lflow.And(append([]lflow.Match{on.Is(l.Port)}, l.Only...)...)
}

func (s *Switches) AddPort(r *derive.Run, subnet, name string, columns ...ovsdb.Field) {
	s.ports.Want(r, name, append(columns, nb.LogicalSwitchPortTable.Name.Is(name))...)
	s.portsOf.Add(r, s.rows.Ref(r, subnet), s.ports.Ref(r, name))
}

// LocalnetOf names a Subnet's port to its physical network.
func LocalnetOf(subnet string) string { return "localnet." + subnet }
