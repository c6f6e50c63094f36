package flows

import (
	"strconv"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type datapath struct {
	key      uint32
	name     string
	isRouter bool
	// isTransit marks a switch that other zones have too.
	isTransit bool
	// isSilent marks a router whose addresses are not announced.
	isSilent bool
	// snatZone is the zone that a router asks for. The host's own is zone 0.
	snatZone     uint16
	usesHostZone bool
	// ZoneLimit is its ct-zone-limit.
	zoneLimit string
	// ageLimit is the least time after which northd removes something learned here, or zero.
	ageLimit time.Duration
}

func parseDatapath(row sb.DatapathBinding) datapath {
	ids := row.ExternalIDs()
	zone, err := strconv.ParseUint(ids.Get("snat-ct-zone"), 10, 16)
	seconds, _ := strconv.ParseUint(ids.Get("mac_binding_age_threshold")+ids.Get("fdb_age_threshold"), 10, 32)
	return datapath{
		key: uint32(row.TunnelKey()), name: ids.Get("name"), isRouter: ids.Get("logical-router") != "",
		isTransit: ids.Get("interconn-ts") != "", isSilent: ovsdb.IsTrue(ids.Get("disable_garp_rarp")),
		snatZone: uint16(zone), usesHostZone: err == nil && zone == 0, ageLimit: time.Duration(seconds) * time.Second,
		zoneLimit: ids.Get(ZoneLimitKey),
	}
}

// declareDatapaths finds the datapaths that a packet from this host can enter:
// those of its own ports, and all that patch ports lead to from there. A gateway
// that stands by has them too, so that it can take over without the Southbound.
func (n *Rules) declareDatapaths() {
	type link = derive.Pair[ovsdb.UUID, ovsdb.UUID]
	roots := derive.NewSet[ovsdb.UUID](n.Engine, "datapath with a port here")
	links := derive.NewSet[link](n.Engine, "patch")
	physical := derive.NewIndex(n.Ports, func(_ ovsdb.UUID, p port) (ovsdb.UUID, bool) { return p.datapath, p.kind == localnetPort })
	derive.Each(n.Ports, "patch", func(r *derive.Run, id ovsdb.UUID, p port) {
		if n.Plugged.Has(r, id) || n.mayHost(r, p) {
			roots.Add(r, p.datapath)
		}
		// A physical network reaches a gateway port on its own chassis, and may have thousands.
		if peer, ok := n.peerOf(r, p); ok && (peer.redirect == "" || physical.Count(r, p.datapath) == 0) {
			links.Add(r, link{Left: p.datapath, Right: peer.datapath})
		}
	})
	bindings := rows.Read(n.South, sb.DatapathBindingTable.Table)
	reached := derive.Reach(derive.Distinct(roots), derive.Distinct(links), "local datapath")
	n.datapaths = derive.Map(reached, "datapath", func(r *derive.Run, id ovsdb.UUID, _ struct{}) (datapath, bool) {
		row, ok := bindings.Get(r, id)
		d := parseDatapath(row)
		n.needs.Add(r, needOf(sb.PortBindingTable.Name, sb.PortBindingTable.Datapath, id))
		n.needs.Add(r, needOf(sb.LogicalFlowTable.Name, sb.LogicalFlowTable.LogicalDatapath, id))
		n.needs.Add(r, needOf(sb.MulticastGroupTable.Table.Name, sb.MulticastGroupTable.Datapath, id))
		if d.isRouter {
			n.needs.Add(r, needOf(sb.MACBindingTable.Name, sb.MACBindingTable.Datapath, id))
		} else {
			n.needs.Add(r, needOf(sb.FDBTable.Name, sb.FDBTable.DPKey, row.TunnelKey()))
			n.needs.Add(r, needOf(sb.DNSTable.Name, sb.DNSTable.Datapaths, id).amongOthers(""))
		}
		return d, ok
	})
	n.declareKeys()
}

// peerOf returns the other end of a patch whose ends agree, if packets cross it on this host.
func (n *Rules) peerOf(r *derive.Run, p port) (port, bool) {
	if p.kind != patchPort && (p.kind != gatewayPort || p.pinnedTo != n.Name) {
		return port{}, false
	}
	if p.redirect != "" {
		if _, instance, ok := n.portsByName.First(r, p.redirect); !ok || instance.alwaysRedirects && !n.mayHost(r, instance) {
			return port{}, false
		}
	}
	_, peer, ok := n.portsByName.First(r, p.peer)
	return peer, ok && (peer.kind == patchPort || peer.kind == gatewayPort) && peer.peer == p.Name
}

func (n *Rules) declareKeys() {
	type name = derive.Pair[ovsdb.UUID, string]
	keys := derive.NewCollector[name, uint32](n.Engine, "tunnel key")
	derive.Each(n.Ports, "port key", func(r *derive.Run, _ ovsdb.UUID, p port) {
		if !n.datapaths.Has(r, p.datapath) {
			return
		}
		keys.Emit(r, name{Left: p.datapath, Right: p.Name}, p.key)
		switch p.kind {
		case vifPort, redirectPort, localnetPort, localPort, virtualPort, externalPort, RemotePort, l2Gateway:
		case patchPort, gatewayPort:
			n.needs.Add(r, needOf(sb.PortBindingTable.Name, sb.PortBindingTable.LogicalPort, p.peer))
		default:
			r.Problem("the type %q is not implemented", p.kind)
		}
	})
	n.groupRows = rows.Read(n.South, sb.MulticastGroupTable.Table)
	derive.Each(n.groupRows, "group key", func(r *derive.Run, _ ovsdb.UUID, g sb.MulticastGroup) {
		keys.Emit(r, name{Left: g.Datapath(), Right: g.Name()}, uint32(g.TunnelKey()))
	})
	n.keys = derive.Unique(keys)
}
