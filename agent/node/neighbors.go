package node

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/packetin"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// neighborTables are what the packet-in services need to know.
type neighborTables struct {
	neighbors   *derive.Table[packetin.Neighbor, ether.MAC]
	routerPorts *derive.Table[packetin.Port, packetin.RouterPort]
}

// declareNeighbors turns what routers and switches have learned into flows.
func (n *rules) declareNeighbors() {
	neighbors := derive.NewCollector[packetin.Neighbor, ether.MAC](n.engine, "neighbour")
	derive.Each(rows.Read(n.sb, sb.MACBindingTable.Table), "MAC binding", func(r *derive.Run, _ ovsdb.UUID, row sb.MACBinding) {
		d, _ := n.datapaths.Get(r, row.Datapath())
		port, ok := n.keys.Get(r, derive.Pair[ovsdb.UUID, string]{Left: row.Datapath(), Right: row.LogicalPort()})
		if !ok {
			return
		}
		ip, ipErr := netip.ParseAddr(row.IP())
		if mac, macErr := ether.ParseMAC(row.MAC()); ipErr != nil || macErr != nil {
			r.Problem("%q and %q are not an IP and an Ethernet address", row.IP(), row.MAC())
		} else {
			neighbors.Emit(r, packetin.Neighbor{Port: packetin.Port{Datapath: d.key, Key: port}, IP: ip}, mac)
		}
	})
	n.neighbors = derive.Unique(neighbors)
	derive.Each(n.neighbors, "neighbour flows", func(r *derive.Run, k packetin.Neighbor, mac ether.MAC) {
		ip, found := of.Address(netip.AddrFrom16(k.IP.As16())), do().Load(lflow.NeighborFoundBit, of.Number(1))
		n.addFlow(r, lflow.TableCheckNeighbor, 100, entering(k.Datapath, k.Key).With(lflow.NeighborField, ip).With(of.EthSrc, of.Number(mac.Uint64())), found)
		n.addFlow(r, lflow.TableGetNeighbor, 100, leaving(k.Datapath, k.Key).With(lflow.NeighborField, ip), found.Set(of.EthDst, of.Number(mac.Uint64())))
	})

	routerPorts := derive.NewCollector[packetin.Port, packetin.RouterPort](n.engine, "router port")
	derive.Each(n.ports, "router port", func(r *derive.Run, _ ovsdb.UUID, p port) {
		if d, _ := n.datapaths.Get(r, p.datapath); d.isRouter {
			routerPorts.Emit(r, packetin.Port{Datapath: d.key, Key: p.key}, packetin.RouterPort{Name: p.name, Datapath: p.datapath})
		}
	})
	n.routerPorts = derive.Unique(routerPorts)

	byKey := derive.NewIndex(n.datapaths, func(_ ovsdb.UUID, d datapath) (uint32, bool) { return d.key, true })
	derive.Each(rows.Read(n.sb, sb.FDBTable.Table), "FDB flows", func(r *derive.Run, _ ovsdb.UUID, row sb.FDB) {
		datapath, port := uint32(row.DPKey()), uint32(row.PortKey())
		if mac, err := ether.ParseMAC(row.MAC()); err != nil {
			r.Problem("%v", err)
		} else if byKey.Count(r, datapath) > 0 {
			n.addFlow(r, lflow.TableGetFDB, 100, onDatapath(datapath).With(of.EthDst, of.Number(mac.Uint64())), do().Set(lflow.OutportField, of.Number(port)))
			n.addFlow(r, lflow.TableCheckFDB, 100, entering(datapath, port).With(of.EthSrc, of.Number(mac.Uint64())), do().Load(lflow.FDBFoundBit, of.Number(1)))
		}
	})
}
