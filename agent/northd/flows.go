package northd

import (
	"fmt"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A stage is one table of a pipeline. The names are ovn-northd's, so that a
// trace reads the same.
type stage struct {
	pipeline lflow.Pipeline
	table    int64
	name     string
}

var (
	switchCheckSource = stage{lflow.Ingress, 0, "ls_in_check_port_sec"}
	switchAdmit       = stage{lflow.Ingress, 1, "ls_in_apply_port_sec"}
	switchLookupMAC   = stage{lflow.Ingress, 2, "ls_in_lookup_fdb"}
	switchLearnMAC    = stage{lflow.Ingress, 3, "ls_in_put_fdb"}
	switchTrackIn     = stage{lflow.Ingress, 4, "ls_in_pre_acl"}
	switchJudgeIn     = stage{lflow.Ingress, 5, "ls_in_acl_eval"}
	switchActIn       = stage{lflow.Ingress, 6, "ls_in_acl_action"}
	switchJudgeLate   = stage{lflow.Ingress, 7, "ls_in_acl_after_lb_eval"}
	switchActLate     = stage{lflow.Ingress, 8, "ls_in_acl_after_lb_action"}
	switchCommitIn    = stage{lflow.Ingress, 9, "ls_in_stateful"}
	switchRespond     = stage{lflow.Ingress, 10, "ls_in_arp_rsp"}
	switchForward     = stage{lflow.Ingress, 11, "ls_in_l2_lkup"}
	switchUnknown     = stage{lflow.Ingress, 12, "ls_in_l2_unknown"}
	switchTrackOut    = stage{lflow.Egress, 0, "ls_out_pre_acl"}
	switchJudgeOut    = stage{lflow.Egress, 1, "ls_out_acl_eval"}
	switchActOut      = stage{lflow.Egress, 2, "ls_out_acl_action"}
	switchCommitOut   = stage{lflow.Egress, 3, "ls_out_stateful"}
	switchCheckTarget = stage{lflow.Egress, 4, "ls_out_check_port_sec"}
	switchDeliver     = stage{lflow.Egress, 5, "ls_out_apply_port_sec"}

	routerAdmit          = stage{lflow.Ingress, 0, "lr_in_admission"}
	routerLookupNeighbor = stage{lflow.Ingress, 1, "lr_in_lookup_neighbor"}
	routerLearnNeighbor  = stage{lflow.Ingress, 2, "lr_in_learn_neighbor"}
	routerInput          = stage{lflow.Ingress, 3, "lr_in_ip_input"}
	routerRoute          = stage{lflow.Ingress, 4, "lr_in_ip_routing"}
	routerResolve        = stage{lflow.Ingress, 5, "lr_in_arp_resolve"}
	routerSolicit        = stage{lflow.Ingress, 6, "lr_in_arp_request"}
	routerDeliver        = stage{lflow.Egress, 0, "lr_out_delivery"}
)

// The registers. A chassis looks for the next hop in reg0 or xxreg0.
var (
	insecure      = lflow.Reg(0).Bit(15)
	macKnown      = lflow.Reg(0).Bit(11)
	neighborKnown = lflow.Reg(9).Bit(2)
	// arpSource is the router's own address on the next hop's network.
	arpSource = lflow.Reg(5).AsIP()
)

func nextHop(f lflow.Family) lflow.IPField { return lflow.Pick(f, lflow.Reg(0), lflow.XXReg(0)).AsIP() }

var families = []lflow.Family{lflow.IPv4, lflow.IPv6}

// noPort is the name that the outport has while it is not set.
const noPort = "none"

// A flowSet adds flows to one datapath, or to all of a kind.
type flowSet struct {
	run   *derive.Run
	table *rows.ByID
	// Either datapath or group is set.
	datapath, group ovsdb.UUID
	// origin is the Northbound row that the flows are for.
	origin ovsdb.UUID
	// port lets a chassis skip the flows unless that port is its own.
	port string
}

func (n *northd) declareFlowTables() {
	n.flows = rows.OwnByID(n.toSB, sb.LogicalFlowTable.Table)
	groups := rows.OwnByID(n.toSB, sb.LogicalDPGroupTable.Table)
	members := rows.OwnMembers(n.toSB, sb.LogicalDPGroupTable.Table, sb.LogicalDPGroupTable.Datapaths, everyMember[sb.LogicalDPGroup])
	kinds := derive.NewSet[datapathKind](n.engine, "kind of datapath")
	derive.Each(n.bound, "datapath group", func(r *derive.Run, _ ovsdb.UUID, d boundDatapath) {
		kinds.Add(r, d.kind)
		groups.Want(r, groupOf(d.kind))
		members.Add(r, groupOf(d.kind), d.binding)
	})
	n.kinds = derive.Distinct(kinds)
}

func everyMember[R any](*ovsdb.Snapshot, R, ovsdb.UUID) bool { return true }

func groupOf(kind datapathKind) ovsdb.UUID { return ovsdb.DeriveUUID([]byte("every " + kind)) }

// onEvery declares flows that all datapaths of a kind share.
func (n *northd) onEvery(kind datapathKind, name string, add func(flowSet)) {
	derive.Each(n.kinds, name, func(r *derive.Run, k datapathKind, _ struct{}) {
		if k == kind {
			add(flowSet{run: r, table: n.flows, group: groupOf(kind)})
		}
	})
}

// flowsOn returns the set for a datapath, which must be bound.
func (n *northd) flowsOn(r *derive.Run, datapath, origin ovsdb.UUID) flowSet {
	d, _ := n.bound.Get(r, datapath)
	return flowSet{run: r, table: n.flows, datapath: d.binding, origin: origin}
}

// eachSwitchPort and eachRouterPort declare the flows of each port.
func (n *northd) eachSwitchPort(name string, add func(flowSet, switchPort)) {
	derive.Each(n.switchPorts, name, func(r *derive.Run, id ovsdb.UUID, p switchPort) { add(n.flowsOn(r, p.onSwitch, id), p) })
}

func (n *northd) eachRouterPort(name string, add func(flowSet, routerPort)) {
	derive.Each(n.routerPorts, name, func(r *derive.Run, id ovsdb.UUID, p routerPort) { add(n.flowsOn(r, p.router, id), p) })
}

// onlyAt returns the set for flows that matter only where the port is.
func (s flowSet) onlyAt(port string) flowSet {
	s.port = port
	return s
}

// add makes a flow. Its UUID is a hash of its content, so a flow never changes.
func (s flowSet) add(at stage, priority int, match lflow.Match, actions ...lflow.Action) {
	table, matchText, actionText := sb.LogicalFlowTable, match.String(), lflow.Actions(actions).String()
	ids, tags := map[string]string{"stage-name": at.name}, map[string]string{}
	if !s.origin.IsZero() {
		ids["stage-hint"] = s.origin.String()[:8]
	}
	if s.port != "" {
		tags["in_out_port"] = s.port
	}
	content := fmt.Appendf(nil, "%x%x%x %v %d %s\x00%s\x00%s", s.datapath[:], s.group[:], s.origin[:4], at, priority, s.port, matchText, actionText)
	s.table.Want(s.run, ovsdb.DeriveUUID(content),
		table.LogicalDatapath.IsOrUnset(s.datapath), table.LogicalDPGroup.IsOrUnset(s.group),
		table.Pipeline.Is(at.pipeline.String()), table.TableID.Is(at.table), table.Priority.Is(int64(priority)),
		table.Match.Is(matchText), table.Actions.Is(actionText), table.Tags.Is(tags), table.ExternalIDs.Is(ids))
}

// sendBack ends a reply to the port that asked.
func sendBack(actions ...lflow.Action) []lflow.Action {
	return append(actions, lflow.Move(lflow.Outport, lflow.Inport), lflow.Set(lflow.FlagsLoopback, true), lflow.Output)
}

func outputTo(port string) []lflow.Action {
	return lflow.Actions{lflow.Set(lflow.Outport, port), lflow.Output}
}
