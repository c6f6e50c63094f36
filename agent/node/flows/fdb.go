package flows

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func (n *Rules) declareFDB(ageing *derive.Collector[of.FlowKey, learnedRow]) {
	type place = derive.Pair[ovsdb.UUID, uint32]
	byKey := derive.NewIndex(n.datapaths, func(_ ovsdb.UUID, d datapath) (uint32, bool) { return d.key, !d.isRouter })
	vifs := derive.NewIndex(n.Ports, func(_ ovsdb.UUID, p port) (place, bool) {
		return place{Left: p.datapath, Right: p.key}, p.kind == vifPort
	})
	derive.Each(rows.Read(n.South, sb.FDBTable.Table), "FDB flows", func(r *derive.Run, id ovsdb.UUID, row sb.FDB) {
		datapath, d, isLocal := byKey.First(r, uint32(row.DPKey()))
		mac, err := ether.ParseMAC(row.MAC())
		if !isLocal {
			return
		} else if err != nil {
			r.Problem("%v", err)
			return
		}
		f := n.flowsOf(r, id)
		port := uint32(row.PortKey())
		found := do().Load(lflow.FDBFoundBit, of.Number(1))
		f.add(lflow.TableGetFDB, 100, onDatapath(d.key).With(of.EthDst, of.Number(mac.Uint64())),
			do().Set(lflow.OutportField, of.Number(port)))
		if key := f.add(lflow.TableCheckFDB, 100, entering(d.key, port).With(of.EthSrc, of.Number(mac.Uint64())), found); d.ageLimit > 0 {
			ageing.Emit(r, key, learnedRow{sb.FDBTable.Name, id, d.ageLimit})
		}
		// Another host's workload is heard by way of the physical network, and is not on it.
		if vifs.Count(r, place{Left: datapath, Right: port}) > 0 {
			f.add(lflow.TableCheckFDB, 100, onDatapath(d.key).WithBit(lflow.LocalnetBit, true).With(of.EthSrc, of.Number(mac.Uint64())),
				found)
		}
	})
}
