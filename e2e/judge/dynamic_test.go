package judge_test

import (
	"fmt"
	"testing"

	"kiln/e2e/judge"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func TestAPortIsKnownByItsDynamicAddress(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	var ops []ovsdb.Op
	var ports []ovsdb.UUID
	for i, name := range []string{"client", "server"} {
		table := nb.LogicalSwitchPortTable
		ports = append(ports, ovsdb.NewUUID())
		ops = append(ops, ovsdb.Insert(table.Table.Name, ports[i], table.Name.Is(name),
			table.Addresses.Is(fmt.Sprintf("02:00:00:00:00:0%d dynamic", i+1))))
	}
	acl, rule, switches := ovsdb.NewUUID(), nb.ACLTable, nb.LogicalSwitchTable
	c.Northbound(append(ops,
		ovsdb.Insert("ACL", acl, rule.Direction.Is(nb.ACLDirectionToLport), rule.Action.Is(nb.ACLActionDrop),
			rule.Match.Is("ip4.src == 10.9.0.0/24 && tcp.dst == 22")),
		ovsdb.Insert("Logical_Switch", ovsdb.NewUUID(), switches.Ports.Is(ports...), switches.ACLs.Is(acl),
			switches.OtherConfig.Is(map[string]string{"subnet": "10.9.0.0/24"})))...)
	c.Expect(judge.Packet{From: "client", To: "server", Port: 80}, true)
	c.Expect(judge.Packet{From: "client", To: "server", Port: 22}, false)
	c.Expect(judge.Packet{From: "10.9.0.2", To: "10.9.0.3", Port: 80}, true)
}
