package judge_test

import (
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/topology"
	"kiln/e2e/judge"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A foreignNetwork is written by another client than the controller. Its switch inner has the machines one and two,
// on the hosts a and b, and a router to the switch side. The gateway router edge joins inner to a physical network.
type foreignNetwork struct {
	*judge.Cluster
}

func foreignRow(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte("foreign " + name)) }

func addMember(table, row, column, member string) ovsdb.Op {
	return ovsdb.Mutate(table, foreignRow(row), column, ovsdb.Datum{}, ovsdb.SetOf(ovsdb.AtomOf(foreignRow(member))))
}

func newForeignNetwork(t *testing.T) foreignNetwork {
	t.Parallel()
	n := foreignNetwork{judge.New(t, judge.Central)}
	for _, name := range []string{"inner", "side", "outer"} {
		n.Northbound(ovsdb.Insert("Logical_Switch", foreignRow(name), nb.LogicalSwitchTable.Name.Is(name)))
	}
	routers, ports := nb.LogicalRouterTable, nb.LogicalSwitchPortTable
	n.Northbound(ovsdb.Insert("Logical_Router", foreignRow("core"), routers.Name.Is("core")),
		ovsdb.Insert("Logical_Router", foreignRow("edge"), routers.Name.Is("edge"),
			routers.Options.Is(map[string]string{"chassis": "b", "lb_force_snat_ip": "router_ip"})))
	n.link("core", "inner", "02:00:00:00:01:01", "10.0.0.254/24")
	n.link("core", "side", "02:00:00:00:01:02", "10.0.1.254/24")
	n.link("edge", "inner", "02:00:00:00:01:03", "10.0.0.253/24")
	n.link("edge", "outer", "02:00:00:00:01:04", "172.16.0.2/24")
	n.addPort("outer", "uplink", ports.Type.Is("localnet"), ports.Addresses.Is("unknown"),
		ports.Options.Is(map[string]string{"network_name": "ext"}))
	n.addWorkload("inner", "one", "a", "02:00:00:00:00:01 10.0.0.1")
	n.addWorkload("inner", "two", "b", "02:00:00:00:00:02 10.0.0.2")
	n.addWorkload("side", "far", "a", "02:00:00:00:00:03 10.0.1.3")
	return n
}

func (n foreignNetwork) addPort(onSwitch, name string, columns ...ovsdb.Field) {
	n.Northbound(ovsdb.Insert("Logical_Switch_Port", foreignRow(name), append(columns, nb.LogicalSwitchPortTable.Name.Is(name))...),
		addMember("Logical_Switch", onSwitch, "ports", name))
}

func (n foreignNetwork) addWorkload(onSwitch, name, host, station string) {
	t := nb.LogicalSwitchPortTable
	n.addPort(onSwitch, name, t.Addresses.Is(station), t.Options.Is(map[string]string{"requested-chassis": host}))
}

func (n foreignNetwork) link(router, onSwitch, mac, network string) {
	name, t, far := router+"-"+onSwitch, nb.LogicalRouterPortTable, nb.LogicalSwitchPortTable
	n.Northbound(ovsdb.Insert("Logical_Router_Port", foreignRow(name), t.Name.Is(name), t.MAC.Is(mac), t.Networks.Is(network)),
		addMember("Logical_Router", router, "ports", name))
	n.addPort(onSwitch, onSwitch+"-"+router, far.Type.Is("router"), far.Addresses.Is("router"),
		far.Options.Is(map[string]string{"router-port": name}))
}

func (n foreignNetwork) setOptions(options map[string]string) {
	n.Northbound(ovsdb.Update("Logical_Switch_Port", foreignRow("one"), nb.LogicalSwitchPortTable.Options.Is(options)))
}

func (n foreignNetwork) tree() string {
	var text strings.Builder
	north, south := n.Databases()
	topology.Of(north, south, nil).WriteTree(&text)
	return text.String()
}

func TestATraceFollowsAVirtualPortToItsParent(t *testing.T) {
	n := newForeignNetwork(t)
	ports := nb.LogicalSwitchPortTable
	n.addPort("inner", "shared", ports.Type.Is("virtual"), ports.Addresses.Is("02:00:00:00:00:09 10.0.0.9"),
		ports.Options.Is(map[string]string{"virtual-ip": "10.0.0.9", "virtual-parents": "one,two"}))
	const unclaimed = "dropped: no parent has claimed the address of the virtual port shared"
	expect(t, storyOf(n.Cluster, "far", "shared", 80), unclaimed)
	expect(t, storyOf(n.Cluster, "one", "10.0.0.9", 80), unclaimed)
	expect(t, storyOf(n.Cluster, "shared", "far", 80), unclaimed)
	for parent, other := range map[string]string{"one": "two", "two": "one"} {
		n.Claim("shared", parent)
		expect(t, storyOf(n.Cluster, "far", "shared", 80), "delivered to port "+parent, "to 10.0.0.9:80")
		expect(t, storyOf(n.Cluster, other, "10.0.0.9", 80), "delivered to port "+parent)
		expect(t, storyOf(n.Cluster, "10.0.0.9", "far", 80), "delivered to port far", "as 10.0.0.9", "in by "+parent)
		expect(t, n.tree(), "", "virtual shared 10.0.0.9 at "+parent+" of one, two on ")
		n.Allows("far", "shared")
	}

	t.Log("the parent's port security decides")
	n.Claim("shared", "one")
	for addresses, passes := range map[string]bool{"10.0.0.1": false, "10.0.0.1 10.0.0.9": true} {
		n.Northbound(ovsdb.Update("Logical_Switch_Port", foreignRow("one"), ports.PortSecurity.Is("02:00:00:00:00:01 "+addresses)))
		n.Expect(judge.Packet{From: "shared", To: "far", Port: 80}, passes)
		n.Expect(judge.Packet{From: "far", To: "shared", Port: 80}, passes)
	}
	if n.Problems() != "" {
		t.Error(n.Problems())
	}
}

func TestATraceFollowsAPortThatMigrates(t *testing.T) {
	n := newForeignNetwork(t)
	n.setOptions(map[string]string{"requested-chassis": "a,b"})
	expect(t, storyOf(n.Cluster, "far", "one", 80), "delivered to port one on a", "\ndelivered to port one on b")
	expect(t, storyOf(n.Cluster, "one", "far", 80), "delivered", "in by one @a")

	n.setOptions(map[string]string{"requested-chassis": "a,b", "activation-strategy": "rarp"})
	story := storyOf(n.Cluster, "far", "one", 80)
	expect(t, story, "delivered to port one on a", "migrating to b, which drops its copy")
	if strings.Contains(story, "\n") {
		t.Errorf("a dormant port gets the packet: %s", story)
	}

	n.setOptions(map[string]string{"requested-chassis": "a,b", "activation-strategy": "rarp", "additional-chassis-activated": "b"})
	expect(t, storyOf(n.Cluster, "far", "one", 80), "delivered", "\ndelivered to port one on b")
	expect(t, storyOf(n.Cluster, "one", "far", 80), "delivered", "in by one @b")

	n.setOptions(map[string]string{"requested-chassis": "b"})
	expect(t, storyOf(n.Cluster, "far", "one", 80), "delivered to port one on b")
}

func TestATraceFollowsAGatewayRoutersLoadBalancer(t *testing.T) {
	n := newForeignNetwork(t)
	balancers := nb.LoadBalancerTable
	vips := map[string]string{"172.16.0.9:80": "10.0.0.1:8080", "10.0.0.99:80": "10.0.0.1:8080", "192.0.2.9:80": "10.0.0.1:8080"}
	n.Northbound(ovsdb.Insert("Load_Balancer", foreignRow("web"), balancers.Name.Is("web"), balancers.VIPs.Is(vips)),
		addMember("Logical_Router", "edge", "load_balancer", "web"))
	for _, ends := range [][2]string{{outside, "172.16.0.9"}, {outside, "192.0.2.9"}, {"two", "10.0.0.99"}, {"far", "10.0.0.99"}} {
		expect(t, storyOf(n.Cluster, ends[0], ends[1], 80), "delivered to port one on a", "as 10.0.0.253 to 10.0.0.1:8080")
		n.Expect(judge.Packet{From: ends[0], To: ends[1], Port: 22}, false)
	}
}

func TestTheTopologyShowsWhatObjectsMake(t *testing.T) {
	c := withPublicRange(t)
	c.Apply(object(objects.KindOvnEip, "one", "v4Ip: 172.20.0.50"), object(objects.KindOvnFip, "db", "ovnEip: one, ipName: db.red"),
		object(objects.KindOvnDnatRule, "ssh", "ovnEip: one, ipName: db.red, externalPort: '2222', internalPort: '22'"),
		group("door", ""), group("wall", ""), service("red/web", "selector: {app: web}"))
	c.Pod("red/db", "b", inGroups("wall,door"))
	tree := foreignNetwork{c}.tree()
	expect(t, tree, "router", "── nat dnat_and_snat (OvnFip db) 172.20.0.50 for 10.1.0.6\n",
		"── nat snat (Subnet red-net) 172.20.0.",
		"── load balancer red+tcp+172.20.0.50:2222 (OvnDnatRule ssh) tcp 172.20.0.50:2222 to 10.1.0.6:22\n",
		"│   └── load balancer red+tcp+", "── reserved ", "(OvnEip one) ", "on b in security groups door, wall\n")
	if strings.Contains(tree, "Service") {
		t.Errorf("a Service's load balancer is shown:\n%s", tree)
	}
}
