package topology_test

import (
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/topology"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

func TestATreeHasEachSwitchUnderItsRouterOrAlone(t *testing.T) {
	north := derivetest.NewDatabase(nb.Schema())
	port := nb.LogicalSwitchPortTable
	link := nb.LogicalRouterPortTable
	switches := nb.LogicalSwitchTable
	err := north.Transact(t.Context(),
		ovsdb.Insert("Logical_Router", id("r"), nb.LogicalRouterTable.Name.Is("r"), nb.LogicalRouterTable.Ports.Is(id("down"))),
		ovsdb.Insert("Logical_Router_Port", id("down"), link.Name.Is("down"), link.Networks.Is("10.0.0.1/24")),
		ovsdb.Insert("Logical_Switch", id("alone"), switches.Name.Is("alone")),
		ovsdb.Insert("Logical_Switch", id("blue"), switches.Name.Is("blue"), switches.Ports.Is(id("up"), id("a"), id("b")),
			switches.ExternalIDs.Is(map[string]string{objects.OwnerKey: "Subnet/blue"})),
		ovsdb.Insert("Logical_Switch_Port", id("up"), port.Name.Is("up"), port.Type.Is("router"),
			port.Options.Is(map[string]string{"router-port": "down"})),
		ovsdb.Insert("Logical_Switch_Port", id("a"), port.Name.Is("a"), port.Up.Is(true), port.Addresses.Is("dynamic"),
			port.DynamicAddresses.Is("02:00:00:00:00:01 10.0.0.2")),
		ovsdb.Insert("Logical_Switch_Port", id("b"), port.Name.Is("b")))
	if err != nil {
		t.Fatal(err)
	}
	const want = `router r
└── switch blue (Subnet blue) leads out by hv1 10.0.0.1/24
    ├── port a 02:00:00:00:00:01 10.0.0.2
    └── port b DOWN
switch alone
`
	var tree strings.Builder
	topology.Of(north.Data, ovsdb.NewSnapshot(sb.Schema()), map[string]string{"blue": "hv1"}).WriteTree(&tree)
	if tree.String() != want {
		t.Errorf("the tree is\n%swant\n%s", &tree, want)
	}
}

func TestANameBreaksNeitherALineNorAGraph(t *testing.T) {
	network := topology.Topology{Switches: []topology.Switch{{Name: "a\n\x1b\"b\\"}}}
	var tree, graph strings.Builder
	network.WriteTree(&tree)
	network.WriteDOT(&graph)
	if tree.String() != `switch a??"b\`+"\n" {
		t.Errorf("the tree is %q", &tree)
	}
	if !strings.Contains(graph.String(), `"switch a??\"b\\" [shape=box, label="switch a??\"b\\"];`) {
		t.Errorf("the graph is\n%s", &graph)
	}
}
