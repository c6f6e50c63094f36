package trace_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/trace"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

// oneSwitch has the ports a and b on a chassis each, and c on none. A policy drops SSH, and the port 9 goes round in a loop.
func oneSwitch(t *testing.T) *trace.Network {
	t.Helper()
	port := sb.PortBindingTable
	flow := func(pipeline string, priority int64, match, actions, hint string) ovsdb.Op {
		f := sb.LogicalFlowTable
		return ovsdb.Insert(f.Name, ovsdb.NewUUID(), f.LogicalDatapath.Is(id("d")), f.Pipeline.Is(pipeline), f.Priority.Is(priority),
			f.Match.Is(match), f.Actions.Is(actions), f.ExternalIDs.Is(map[string]string{"stage-hint": hint}))
	}
	ops := []ovsdb.Op{
		ovsdb.Insert("Datapath_Binding", id("d"), sb.DatapathBindingTable.TunnelKey.Is(1)),
		flow("ingress", 2, "tcp.dst == 9", "next(pipeline=ingress, table=0);", ""),
		flow("egress", 1, "tcp.dst == 22", "drop;", id("acl").String()[:8]),
		flow("egress", 0, "1", "output;", ""),
	}
	for i, name := range []string{"a", "b", "c"} {
		mac := fmt.Sprint("02:00:00:00:00:0", i+1)
		ops = append(ops,
			ovsdb.Insert(port.Name, id(name), port.LogicalPort.Is(name), port.Datapath.Is(id("d")), port.TunnelKey.Is(int64(i+1)),
				port.MAC.Is(fmt.Sprint(mac, " 10.0.0.", i+1))),
			flow("ingress", 1, "eth.dst == "+mac, fmt.Sprintf("outport = %q; output;", name), ""))
	}
	for name, host := range map[string]string{"a": "hv1", "b": "hv2"} {
		ops = append(ops,
			ovsdb.Insert("Encap", id("encap"+host), sb.EncapTable.Type.Is("geneve"), sb.EncapTable.IP.Is(host)),
			ovsdb.Insert("Chassis", id(host), sb.ChassisTable.Name.Is(host), sb.ChassisTable.Encaps.Is(id("encap"+host))),
			ovsdb.Update(port.Name, id(name), port.Chassis.Is(id(host))))
	}
	south := derivetest.NewDatabase(sb.Schema())
	if err := south.Transact(t.Context(), ops...); err != nil {
		t.Fatal(err)
	}
	north := derivetest.NewDatabase(nb.Schema())
	acl := nb.ACLTable
	err := north.Transact(t.Context(),
		ovsdb.Insert("Logical_Switch", id("blue"), nb.LogicalSwitchTable.ACLs.Is(id("acl"))),
		ovsdb.Insert("ACL", id("acl"), acl.Direction.Is("to-lport"), acl.Action.Is("drop"),
			acl.ExternalIDs.Is(map[string]string{objects.OwnerKey: "NetworkPolicy/ns/no-ssh", objects.RuleKey: "ingress[0]"})))
	if err != nil {
		t.Fatal(err)
	}
	return trace.NewNetwork(north.Data, south.Data)
}

func TestATraceSaysWhereAPacketEndsAndWhy(t *testing.T) {
	network := oneSwitch(t)
	for want, q := range map[string]trace.Query{
		"delivered to port b on hv2":                          {From: "a", To: "b", Port: 80},
		"delivered to port a on hv1":                          {From: "10.0.0.2", To: "10.0.0.1", Port: 80},
		"dropped by NetworkPolicy ns/no-ssh (ingress[0])":     {From: "a", To: "b", Port: 22},
		"dropped: no chassis has the port c":                  {From: "a", To: "c", Port: 80},
		"dropped by Open vSwitch, as it goes round in a loop": {From: "a", To: "b", Port: 9},
	} {
		q.Protocol = of.TCP
		result, err := network.Trace(q)
		if err != nil || len(result.Paths) != 1 {
			t.Fatalf("%+v has %d paths: %v", q, len(result.Paths), err)
		}
		path := result.Paths[0]
		if path.Summary != want || !strings.HasPrefix(want, string(path.Verdict)) {
			t.Errorf("it is %s, with the summary %q, want %q", path.Verdict, path.Summary, want)
		}
	}
}

func TestAQueryWithAnUnknownEndIsRefused(t *testing.T) {
	network := oneSwitch(t)
	for want, q := range map[string]trace.Query{
		`no Pod, Node or logical port "x"`:          {From: "x", To: "b"},
		`no Pod, Node, Service or logical port "x"`: {From: "a", To: "x"},
		"the address 10.0.0.9, and found 0":         {From: "10.0.0.9", To: "b"},
		"share no IP family":                        {From: "a", To: "fd00::1"},
	} {
		_, err := network.Trace(q)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%v, want %s", err, want)
		}
	}
}
