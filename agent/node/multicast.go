package node

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A target is somewhere that this host must send a group's packets. All remote
// members on one chassis are one target, so a new member mostly changes nothing.
type target struct {
	kind targetKind
	// number is the key of a port, or the OpenFlow port of a tunnel.
	number uint32
}

type targetKind uint8

const (
	tunnelTarget targetKind = iota
	// A patchTarget is served by the sender's chassis alone.
	patchTarget
	localTarget
)

func (n *rules) declareMulticast() {
	targets := derive.NewCollector[ovsdb.UUID, target](n.engine, "multicast target")
	members := rows.ReadMembers(n.sb, sb.MulticastGroupTable.Table, sb.MulticastGroupTable.Ports)
	derive.Each(members, "multicast member", func(r *derive.Run, member derive.Pair[ovsdb.UUID, ovsdb.UUID], _ struct{}) {
		p, known := n.ports.Get(r, member.Right)
		if !known || !n.datapaths.Has(r, p.datapath) {
			return
		}
		if p.kind == patchPort {
			targets.Emit(r, member.Left, target{patchTarget, p.key})
		} else if n.plugged.Has(r, member.Right) {
			targets.Emit(r, member.Left, target{localTarget, p.key})
		} else if tunnel, ok := n.tunnelTo(r, member.Right); ok {
			targets.Emit(r, member.Left, target{tunnelTarget, uint32(tunnel)})
		}
	})
	type group struct {
		datapath ovsdb.UUID
		key      uint32
	}
	groups := derive.Map(n.groupRows, "multicast group", func(_ *derive.Run, _ ovsdb.UUID, g sb.MulticastGroup) (group, bool) {
		return group{g.Datapath(), uint32(g.TunnelKey())}, true
	})
	lists := derive.Merge(targets, func(_ ovsdb.UUID, list []target) ([]target, error) { return list, nil })
	derive.Each(lists, "multicast flows", func(r *derive.Run, id ovsdb.UUID, list []target) {
		g, _ := groups.Get(r, id)
		if d, ok := n.datapaths.Get(r, g.datapath); ok {
			n.addMulticast(r, d.key, g.key, list)
		}
	})
}

func (n *rules) addMulticast(r *derive.Run, datapath, group uint32, targets []target) {
	var atSource, everywhere of.Actions
	if targets[0].kind == tunnelTarget {
		atSource = n.encapsulate(r, atSource, datapath, group)
	}
	for _, t := range targets {
		deliver := do().Clone(do().Set(lflow.OutportField, of.Number(t.number)).Resubmit(lflow.TableLocalOutput))
		switch t.kind {
		case tunnelTarget:
			atSource = atSource.Output(of.Port(t.number))
		case patchTarget:
			atSource = append(atSource, deliver...)
		case localTarget:
			everywhere = append(everywhere, deliver...)
		}
	}
	n.addFlow(r, lflow.TableRemoteOutput, 100, leaving(datapath, group), atSource.Resubmit(lflow.TableLocalOutput))
	n.addFlow(r, lflow.TableLocalOutput, 100, leaving(datapath, group), everywhere)
}
