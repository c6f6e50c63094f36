package e2e_test

import (
	"net"
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	of "kiln/datapath/openflow"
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
		tables.SetFlow(of.FlowKey{Priority: 7}, string(of.Actions{}.Group(1)))
		return tables, conn
	}
	tables, conn := start()
	// One is refused as it enters the bundle, and one only at the commit.
	tables.SetFlow(of.FlowKey{Table: 1, Match: of.Match{}.With(of.TCPDst, of.Number(80)).Key()}, "")
	tables.SetFlow(of.FlowKey{Table: 2}, string(of.Actions{}.Group(42)))
	l.Check(tables.Sync(conn))
	flows, groups := h.Flows(), h.Stock("ovs-ofctl -O OpenFlow15 dump-groups br-int")
	expectText(t, flows+groups, "priority=7 actions=group:1", "table=68", "group_id=1,type=select,selection_method=dp_hash,bucket=bucket_id:0,weight:5")
	if intact, err := tables.Audit(conn); len(problems) != 2 || strings.Count(flows, "actions=") != 2 || strings.Contains(groups, "group_id=9") || !intact {
		t.Errorf("intact: %t, %v\n%v\n%s\n%s", intact, err, problems, flows, groups)
	}

	t.Log("a restart sends no flow")
	h.Stock("ovs-appctl vlog/set vconn:console:dbg")
	tables, conn = start()
	l.Check(tables.Sync(conn))
	if log := l.Run("cat", h.Path("ovs-vswitchd.log")); strings.Contains(log, "OFPT_FLOW_MOD") || !strings.Contains(log, "OFPST_FLOW request") {
		t.Errorf("the bridge got:\n%s", log)
	}
	tables.DeleteFlow(of.FlowKey{Priority: 7})
	tables.SetGroup(1, of.Group{})
	l.Check(tables.Sync(conn))
	if left := h.Flows() + h.Stock("ovs-ofctl -O OpenFlow15 dump-groups br-int"); strings.Contains(left, "group") {
		t.Errorf("left:\n%s", left)
	}
}
