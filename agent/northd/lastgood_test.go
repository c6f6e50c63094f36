package northd

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/trace"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// newSite has the ports a, b and c on one switch, with b in the group servers, and far behind a router.
func newSite(t *testing.T) *fixture {
	f, lsp, lrp := newFixture(t), nb.LogicalSwitchPortTable, nb.LogicalRouterPortTable
	f.apply(ovsdb.Insert("NB_Global", id("global")), ovsdb.Insert("Logical_Router", id("r"), nb.LogicalRouterTable.Name.Is("r")))
	for i, name := range []string{"s", "t"} {
		f.apply(addSwitch(name))
		f.apply(addChild("Logical_Router", "r", "ports", lrp.Table.Name, "r-"+name, lrp.Name.Is("r-"+name),
			lrp.MAC.Is(fmt.Sprint("02:00:00:00:01:0", i)), lrp.Networks.Is(fmt.Sprintf("10.0.%d.254/24", i)))...)
		f.apply(addPort(name, name+"-r", lsp.Type.Is("router"), lsp.Addresses.Is("router"),
			lsp.Options.Is(map[string]string{"router-port": "r-" + name}))...)
	}
	for i, name := range []string{"a", "b", "c"} {
		f.apply(addPort("s", name, lsp.Addresses.Is(fmt.Sprintf("02:00:00:00:00:0%d 10.0.0.%[1]d", i+1)))...)
	}
	f.apply(addPort("t", "far", lsp.Addresses.Is("02:00:00:00:00:09 10.0.1.9"))...)
	f.apply(ovsdb.Insert("Port_Group", id("servers"), nb.PortGroupTable.Name.Is("servers"), nb.PortGroupTable.Ports.Is(id("b"))),
		ovsdb.Insert("Address_Set", id("listed"), nb.AddressSetTable.Name.Is("listed"), nb.AddressSetTable.Addresses.Is("10.0.0.1")))
	f.settle()
	ops := []ovsdb.Op{
		ovsdb.Insert("Encap", id("encap"), sb.EncapTable.Type.Is("geneve"), sb.EncapTable.IP.Is("192.0.2.1")),
		ovsdb.Insert("Chassis", id("hv"), sb.ChassisTable.Name.Is("hv"), sb.ChassisTable.Encaps.Is(id("encap"))),
	}
	for binding := range sb.PortBindingTable.All(f.south.Data) {
		ops = append(ops, ovsdb.Update("Port_Binding", binding.UUID(), sb.PortBindingTable.Chassis.Is(id("hv"))))
	}
	if err := f.south.Transact(t.Context(), ops...); err != nil {
		t.Fatal(err)
	}
	return f
}

// passing returns those of a few connections that get through.
func (f *fixture) passing() string {
	f.t.Helper()
	var passed []string
	network := trace.NewNetwork(f.north.Data, f.south.Data)
	for _, probe := range []string{"a>b:22", "a>b:80", "c>b:22", "a>c:22", "a>far:22"} {
		q := trace.Query{Protocol: of.TCP}
		_, _ = fmt.Sscan(strings.NewReplacer(">", " ", ":", " ").Replace(probe), &q.From, &q.To, &q.Port)
		result, err := network.Trace(q)
		if err != nil {
			f.t.Fatal(err)
		}
		if result.Paths[0].Verdict == trace.Delivered {
			passed = append(passed, probe)
		}
	}
	return strings.Join(passed, " ")
}

func addACL(name, action string, priority int64, match string) []ovsdb.Op {
	acl := nb.ACLTable
	return addChild("Port_Group", "servers", "acls", "ACL", name,
		acl.Direction.Is("to-lport"), acl.Action.Is(action), acl.Priority.Is(priority), acl.Match.Is(match))
}

func set(table, name string, fields ...ovsdb.Field) []ovsdb.Op {
	return []ovsdb.Op{ovsdb.Update(table, id(name), fields...)}
}

func TestAFaultyRowKeepsItsLastGoodEffectOrCloses(t *testing.T) {
	const all, butAToB = "a>b:22 a>b:80 c>b:22 a>c:22 a>far:22", "c>b:22 a>c:22 a>far:22"
	const butSSH, butB, butFar = "a>b:80 a>c:22 a>far:22", "a>c:22 a>far:22", "a>b:22 a>b:80 c>b:22 a>c:22"
	const toServers = "outport == @servers && "
	drop := func(match string) []ovsdb.Op { return addACL("x", "drop", 5, match) }
	allow := func(match string) []ovsdb.Op {
		return append(addACL("rest", "drop", 1, toServers+"ip"), addACL("x", "allow-related", 5, match)...)
	}
	edit := func(match string) []ovsdb.Op { return set("ACL", "x", nb.ACLTable.Match.Is(match)) }
	policy := func(match string) []ovsdb.Op {
		table := nb.LogicalRouterPolicyTable
		return addChild("Logical_Router", "r", "policies", table.Name, "x", table.Action.Is("drop"), table.Match.Is(match))
	}
	routes, lsp := nb.LogicalRouterStaticRouteTable, nb.LogicalSwitchPortTable
	discard := addChild("Logical_Router", "r", "static_routes", routes.Name, "x", routes.IPPrefix.Is("10.0.1.9"),
		routes.Nexthop.Is("discard"))
	security := func(entry string) []ovsdb.Op { return set(lsp.Table.Name, "b", lsp.PortSecurity.Is(entry)) }
	defaultDrop := func(value string) []ovsdb.Op {
		return set("NB_Global", "global", nb.NBGlobalTable.Options.Is(map[string]string{"default_acl_drop": value}))
	}
	typo := set("Address_Set", "listed", nb.AddressSetTable.Addresses.Is("10.0.0.l"))
	ofSubnet := set("ACL", "x", nb.ACLTable.ExternalIDs.Is(map[string]string{objects.OwnerKey: "Subnet/blue"}))
	deletion := []ovsdb.Op{ovsdb.Delete("Address_Set", id("listed"))}
	bomb := strings.Repeat("((reg0 != 1 && reg1 != 2) || (reg2 != 3 && reg3 != 4)) && ", 20) + "ip4"

	for name, c := range map[string]struct {
		good, damage []ovsdb.Op
		want         string
	}{
		"a drop gets a typo":        {drop(toServers + "tcp.dst == 22"), edit(toServers + "tcp.dst == {22, 80"), butSSH},
		"a drop explodes":           {drop(toServers + "tcp.dst == 22"), edit(toServers + bomb), butSSH},
		"a drop loses its set":      {drop(toServers + "ip4.src == $listed"), edit(toServers + "ip4.src == $lsted"), butAToB},
		"a drop loses its group":    {drop(toServers + "tcp.dst == 22"), edit("outport == @srvers && tcp.dst == 22"), butSSH},
		"a drop gains a rest":       {drop(toServers + "tcp.dst == 22"), edit(toServers + "(tcp.dst == 80 || ip4.src == $no)"), butB},
		"an allow gets a typo":      {allow(toServers + "tcp.dst == 80"), edit(toServers + "tcp.dts == 22"), butSSH},
		"a member gets a typo":      {drop(toServers + "ip4.src == $listed"), typo, butAToB},
		"an exemption gets a typo":  {allow(toServers + "ip4.src != $listed"), typo, butAToB},
		"a drop's set is deleted":   {drop(toServers + "ip4.src == $listed"), deletion, butAToB},
		"an allow's set is deleted": {allow(toServers + "ip4.src == $listed"), deletion, butB},
		"a new drop, bad value":     {nil, drop(toServers + "ip4.src == 10.0.0.1 && tcp.dst == {22, 80"), butAToB},
		"a new drop, bad subject":   {nil, drop("outprt == @servers && tcp.dst == 22"), butSSH},
		"a new drop, missing group": {nil, drop("outport == @srvers && tcp.dst == 22"), butSSH},
		"a new drop, all nonsense":  {nil, drop("1) || (1"), butB},
		"a new drop, missing set":   {nil, drop(toServers + "(ip4.src == 10.0.0.1 || ip4.src == $no)"), butAToB},
		"a new drop, only that set": {nil, drop(toServers + "ip4.src == $no && tcp.dst == 22"), all},
		"the same, of an object":    {nil, append(drop(toServers+"ip4.src == $no && tcp.dst == 22"), ofSubnet...), butSSH},
		"a new drop, all but none":  {nil, drop(toServers + "!(ip4.src == $no)"), butB},
		"a new allow, all but none": {nil, allow(toServers + "!(ip4.src == $no || tcp.dst == 22)"), butB},
		"a new allow, its rest":     {nil, allow(toServers + "(ip4.src != $no || tcp.dst == 80)"), butSSH},
		"a policy gets a typo": {
			policy("ip4.dst == 10.0.1.9"), set("Logical_Router_Policy", "x", nb.ACLTable.Match.Is("ip4.dst =")), butFar,
		},
		"a new policy":              {nil, policy("ip4.src == 10.0.0.1 && ip4.dst == 10.0.1.999"), butFar},
		"a new policy for others":   {nil, policy("ip4.src == 10.0.0.3 && ip4.dst == 10.0.1.999"), all},
		"a discard gets a typo":     {discard, set(routes.Name, "x", routes.Nexthop.Is("discrad")), butFar},
		"port security gets a typo": {security("02:00:00:00:00:02 10.0.0.2"), security("02:00:00:00:00:02 10.0.0.x"), all},
		"new port security":         {nil, security("02:00:00:00:00:02 10.0.0.x"), butB},
		"an address gets a typo":    {nil, set(lsp.Table.Name, "b", lsp.Addresses.Is("02:00:00:00:00:0x 10.0.0.2")), all},
		"a network gets a typo":     {nil, set("Logical_Router_Port", "r-t", nb.LogicalRouterPortTable.Networks.Is("10.0.1/24")), all},
		"the default gets a typo":   {append(drop("udp"), defaultDrop("true")...), defaultDrop("ture"), ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newSite(t)
			f.apply(c.good...)
			f.settle()
			if len(f.problems) > 0 {
				t.Fatalf("before the damage:\n%v", f.problems)
			}
			// The damage comes while no northd runs.
			f.restart()
			f.apply(c.damage...)
			f.expectSameAsFresh(0, 0)
			if got := f.passing(); got != c.want || len(f.problems) == 0 {
				t.Errorf("%q pass, want %q, and the problems are:\n%v", got, c.want, f.problems)
			}
		})
	}
}

func TestNATKeepsItsLastGoodVersionUntilItIsRepaired(t *testing.T) {
	f, table := newSite(t), nb.NATTable
	f.apply(set("Logical_Router", "r", nb.LogicalRouterTable.Options.Is(map[string]string{"chassis": "hv"}))...)
	f.apply(addChild("Logical_Router", "r", "nat", table.Name, "x", table.Type.Is("snat"), table.LogicalIP.Is("10.0.0.0/24"))...)
	for _, step := range [][2]string{{"10.0.1.7", "10.0.1.7"}, {"10.0.1.777", "10.0.1.7"}, {"10.0.1.8", "10.0.1.8"}} {
		f.apply(set(table.Name, "x", table.ExternalIP.Is(step[0]))...)
		f.expectSameAsFresh(0, 0)
		result, err := trace.NewNetwork(f.north.Data, f.south.Data).Trace(trace.Query{From: "a", To: "far"})
		if err != nil || result.Paths[0].From.Addr().String() != step[1] || (len(f.problems) == 0) != (step[0] == step[1]) {
			t.Errorf("with %s: %v, %v\n%v", step[0], result.Paths[0].From, err, f.problems)
		}
	}
}

func TestALoadBalancerKeepsItsLastGoodEntries(t *testing.T) {
	f, table := newSite(t), nb.LoadBalancerTable
	f.apply(ovsdb.Insert(table.Table.Name, id("x")))
	f.apply(set("Logical_Switch", "s", nb.LogicalSwitchTable.LoadBalancer.Is(id("x")))...)
	for _, step := range []struct{ vip, backends, want string }{
		{"10.96.0.1:80", "10.0.0.2:80", "b"},
		{"10.96.0.1:80", "10.0.0.333:80", "b"},
		{"10.96.0.l:80", "10.0.0.3:80", "b"},
		{"10.96.0.1:80", "10.0.0.3:80", "c"},
	} {
		f.apply(set(table.Table.Name, "x", table.VIPs.Is(map[string]string{step.vip: step.backends}))...)
		f.expectSameAsFresh(0, 0)
		result, err := trace.NewNetwork(f.north.Data, f.south.Data).
			Trace(trace.Query{From: "a", To: "10.96.0.1", Protocol: of.TCP, Port: 80})
		if err != nil || result.Paths[0].Port != step.want {
			t.Errorf("%v: %+v, %v", step, result.Paths, err)
		}
	}
}
