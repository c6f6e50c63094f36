package node

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type datapath struct {
	key      uint32
	name     string
	isRouter bool
}

// declareDatapaths finds the datapaths that a packet from this host can enter:
// those of its own ports, and all that patch ports lead to from there.
func (n *rules) declareDatapaths() {
	type link = derive.Pair[ovsdb.UUID, ovsdb.UUID]
	roots, links := derive.NewSet[ovsdb.UUID](n.engine, "datapath with a port here"), derive.NewSet[link](n.engine, "patch")
	derive.Each(n.plugged, "root datapath", func(r *derive.Run, id ovsdb.UUID, _ plug) {
		p, _ := n.ports.Get(r, id)
		roots.Add(r, p.datapath)
	})
	derive.Each(n.ports, "patch", func(r *derive.Run, _ ovsdb.UUID, p port) {
		if peer, ok := n.peerOf(r, p); ok {
			links.Add(r, link{Left: p.datapath, Right: peer.datapath})
		}
	})
	bindings := rows.Read(n.sb, sb.DatapathBindingTable.Table)
	reached := derive.Reach(derive.Distinct(roots), derive.Distinct(links), "local datapath")
	n.datapaths = derive.Map(reached, "datapath", func(r *derive.Run, id ovsdb.UUID, _ struct{}) (datapath, bool) {
		row, ok := bindings.Get(r, id)
		for table, column := range map[string]ovsdb.Column[ovsdb.UUID]{
			sb.PortBindingTable.Name:          sb.PortBindingTable.Datapath,
			sb.LogicalFlowTable.Name:          ovsdb.Column[ovsdb.UUID](sb.LogicalFlowTable.LogicalDatapath),
			sb.MulticastGroupTable.Table.Name: sb.MulticastGroupTable.Datapath,
			sb.MACBindingTable.Name:           sb.MACBindingTable.Datapath,
		} {
			n.needs.Add(r, needOf(table, column, id))
		}
		n.needs.Add(r, needOf(sb.FDBTable.Name, sb.FDBTable.DPKey, row.TunnelKey()))
		return datapath{uint32(row.TunnelKey()), row.ExternalIDs().Get("name"), row.ExternalIDs().Get("logical-router") != ""}, ok
	})
	n.declareKeys()
}

// peerOf returns the other end of a patch whose ends agree.
func (n *rules) peerOf(r *derive.Run, p port) (port, bool) {
	if p.kind != patchPort {
		return port{}, false
	}
	_, peer, ok := n.portsByName.First(r, p.peer)
	return peer, ok && peer.kind == patchPort && peer.peer == p.name
}

func (n *rules) declareKeys() {
	type name = derive.Pair[ovsdb.UUID, string]
	keys := derive.NewCollector[name, uint32](n.engine, "tunnel key")
	derive.Each(n.ports, "port key", func(r *derive.Run, _ ovsdb.UUID, p port) {
		if !n.datapaths.Has(r, p.datapath) {
			return
		}
		switch keys.Emit(r, name{Left: p.datapath, Right: p.name}, p.key); p.kind {
		case vifPort:
		case patchPort:
			n.needs.Add(r, needOf(sb.PortBindingTable.Name, sb.PortBindingTable.LogicalPort, p.peer))
		default:
			r.Problem("the type %q is not implemented", p.kind)
		}
	})
	n.groupRows = rows.Read(n.sb, sb.MulticastGroupTable.Table)
	derive.Each(n.groupRows, "group key", func(r *derive.Run, _ ovsdb.UUID, g sb.MulticastGroup) {
		keys.Emit(r, name{Left: g.Datapath(), Right: g.Name()}, uint32(g.TunnelKey()))
	})
	n.keys = derive.Unique(keys)
}
