package logical

import (
	"fmt"
	"net"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"kiln/agent/derive/derivetest"
	of "kiln/datapath/openflow"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestFlowsAndGroupsFollowTheirTables(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Host("solo").WithOVS()
	h.Stock("ovs-vsctl add-br br-int -- set bridge br-int datapath_type=netdev")
	h.Stock("ovs-ofctl -O OpenFlow15 add-group br-int group_id=9,type=all")
	h.Stock("ovs-ofctl add-flow br-int table=68,actions=drop")
	problems := derivetest.Problems{}
	start := func() (*of.Tables, *of.Conn) {
		stream, err := net.Dial("unix", h.Path("br-int.mgmt"))
		l.Check(err)
		conn, err := of.Open(t.Context(), stream, nil)
		l.Check(err)
		t.Cleanup(conn.Close)
		tables := of.NewTables(problems, 68)
		tables.SetGroup(1, of.Select([]of.Bucket{{Weight: 5, Actions: of.Actions{}.Resubmit(2)}}))
		tables.SetFlow(of.FlowKey{Priority: 7}, of.Flow{Actions: string(of.Actions{}.Group(1))})
		return tables, conn
	}
	tables, conn := start()
	// One is refused as it enters the bundle, and one only at the commit.
	tables.SetFlow(of.FlowKey{Table: 1, Match: of.Match{}.With(of.TCPDst, of.Number(80)).Key()}, of.Flow{})
	tables.SetFlow(of.FlowKey{Table: 2}, of.Flow{Actions: string(of.Actions{}.Group(42))})
	l.Check(tables.Sync(conn))
	flows, groups := h.Flows(), h.Stock("ovs-ofctl -O OpenFlow15 dump-groups br-int")
	fixture.ExpectText(t, flows+groups, "priority=7 actions=note:", ",group:1", "table=68",
		"group_id=1,type=select,selection_method=dp_hash,bucket=bucket_id:0,weight:5")
	if intact, err := tables.Audit(conn); len(problems) != 2 || strings.Count(flows, "actions=") != 2 ||
		strings.Contains(groups, "group_id=9") || !intact {
		t.Errorf("intact: %t, %v\n%v\n%s\n%s", intact, err, problems, flows, groups)
	}

	t.Log("a restart sends no flow")
	h.Stock("ovs-appctl vlog/set vconn:console:dbg")
	tables, conn = start()
	l.Check(tables.Sync(conn))
	if log := l.Run("cat", h.Path("ovs-vswitchd.log")); strings.Contains(log, "OFPT_FLOW_MOD") ||
		!strings.Contains(log, "OFPST_FLOW request") {
		t.Errorf("the bridge got:\n%s", log)
	}
	tables.DeleteFlow(of.FlowKey{Priority: 7})
	tables.SetGroup(1, of.Group{})
	l.Check(tables.Sync(conn))
	if left := h.Flows() + h.Stock("ovs-ofctl -O OpenFlow15 dump-groups br-int"); strings.Contains(left, "group") {
		t.Errorf("left:\n%s", left)
	}

	t.Log("a learned flow goes once it has been idle for as long as its cookie says")
	for client, seconds := range map[string]int{"10.0.0.1": 1, "10.0.0.2": 86400, "10.0.0.3": 0} {
		h.Stock("ovs-ofctl add-flow br-int table=78,cookie=%#x,ip,nw_src=%s,actions=drop", seconds<<32|7, client)
	}
	fixture.AwaitText(l, func() string { l.Check(conn.Forget(78)); return h.Flows() }, "!10.0.0.1", "10.0.0.2", "10.0.0.3")
}

func TestWhatOutgrowsAnOpenFlowMessageStillWorks(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	client, near, _ := farm(s)
	const rules, batch = 4200, 600
	// All of these share the flows of their sources and of their destinations.
	s.NB("acl-add blue to-lport 1 udp drop -- create Address_Set name=some addresses=%s", fixture.ListOf(6, ",", func(i int) string {
		return nthIP("10.0", i)
	}))
	for first := 0; first < rules; first += batch {
		s.NB("%s -- add Logical_Switch blue acls %s", fixture.ListOf(batch, " -- ", func(i int) string {
			ports := fixture.ListOf(6, ",", func(j int) string { return fmt.Sprint(6*(first+i) + j) })
			return fmt.Sprintf(`--id=@a%d create ACL direction=to-lport priority=2 action=allow-related 'match="ip4.src == $some && `+
				`ip4.dst == $some && udp.dst == {%s}"'`, i, ports)
		}), fixture.ListOf(batch, " ", func(i int) string { return fmt.Sprint("@a", i) }))
	}
	s.Sync()
	s.ExpectNoProblems()
	// The order of conjunctions follows a hash, so these are spread over the flows.
	for port := 100; port < 6*rules; port += 1500 {
		near.Serve(port)
		client.Hears(fmt.Sprint("udp 10.0.0.2:", port), "near sees 10.0.0.1")
	}
	near.Serve(3)
	client.Hears("udp 10.0.0.2:3", "silence")
	s.NB("--wait=hv acl-del blue")
	if flows := s.HV1.Flows(); strings.Contains(flows, "conjunction") {
		t.Errorf("left:\n%.2000s", flows)
	}

	t.Log("a group")
	const backends = 3000
	s.NB("--wait=hv lr-route-add r 10.7.0.0/16 10.0.0.2 -- lb-add wide 10.96.0.1:80 %s udp -- ls-lb-add blue wide",
		fixture.ListOf(backends, ",", func(i int) string { return nthIP("10.7", i) + ":80" }))
	s.HV1.Agent.Stop()
	s.HV1.StartKiln()
	s.HV1.AwaitReady()
	s.ExpectNoProblems()
	// chosen returns the backends of some new connections, each by its 256.
	chosen := func(from layers.UDPPort) map[byte]bool {
		wire, out, found := near.Wire(), client.Wire(), map[byte]bool{}
		for port := range layers.UDPPort(100) {
			out.SendIP(lab.MACOf("r-blue"), "10.0.0.1", "10.96.0.1", layers.IPProtocolUDP, &layers.UDP{SrcPort: from + port, DstPort: 80})
		}
		for _, p := range wire.All("DstIP=10.7.") {
			found[p.NetworkLayer().NetworkFlow().Dst().Raw()[2]] = true
		}
		return found
	}
	if found := chosen(1000); len(found) < backends/256-2 {
		t.Errorf("the connections go only to %v", found)
	}
	s.NB("--wait=hv set Load_Balancer wide selection_fields=ip_src")
	if found := chosen(2000); len(found) != 1 {
		t.Errorf("the connections of one source go to %v", found)
	}
}
