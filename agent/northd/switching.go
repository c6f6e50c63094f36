package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// declareSwitching forwards by destination: to the port that has the address,
// to the one behind which it was learned, or to all that take unknown ones.
func (n *northd) declareSwitching() {
	n.onEvery(switchKind, "switching", func(f flowSet) {
		f.add(switchLookupMAC, 0, lflow.True, lflow.Next)
		f.add(switchLearnMAC, 0, lflow.True, lflow.Next)
		f.add(switchForward, 0, lflow.True, lflow.GetFDB(lflow.Outport, lflow.EthDst), lflow.Next)
		f.add(switchUnknown, 10, lflow.Outport.Is(noPort), lflow.Drop)
		f.add(switchUnknown, 0, lflow.True, lflow.Output)
	})
	n.eachSwitchPort("forwarding", func(f flowSet, p switchPort) {
		deliver := outputTo(p.name)
		if !p.enabled {
			deliver = nil
			f.add(switchUnknown, 50, lflow.Outport.Is(p.name), lflow.Drop)
		}
		for _, station := range p.stations {
			f.add(switchForward, 50, lflow.EthDst.Is(station.MAC), deliver...)
		}
	})
	derive.Each(n.switchPorts, "MAC learning", func(r *derive.Run, id ovsdb.UUID, p switchPort) {
		if !p.unknown || p.toRouter {
			return
		}
		// Port security fixes the addresses, so there is nothing to learn.
		if row, _ := n.switchPortRows.Get(r, id); row.PortSecurity().Len() == 0 {
			f, from := n.flowsOn(r, p.onSwitch, id).onlyAt(p.name), lflow.Inport.Is(p.name)
			f.add(switchLookupMAC, 100, from, lflow.LookupFDB(macKnown, lflow.Inport, lflow.EthSrc), lflow.Next)
			f.add(switchLearnMAC, 100, lflow.And(from, macKnown.Is(false)), lflow.PutFDB(lflow.Inport, lflow.EthSrc), lflow.Next)
		}
	})
	n.pruneLearnedMACs()
}

// pruneLearnedMACs keeps a port from inheriting what was learned under its key.
func (n *northd) pruneLearnedMACs() {
	type keys = derive.Pair[int64, int64]
	ports := derive.NewSet[keys](n.engine, "keys in use")
	derive.Each(n.boundPorts, "keys in use", func(r *derive.Run, _ string, p boundPort) {
		datapath, _ := n.bound.Get(r, p.datapath)
		ports.Add(r, keys{Left: datapath.key, Right: p.key})
	})
	inUse, stale := derive.Distinct(ports), rows.Prune(n.toSB, sb.FDBTable.Table)
	derive.Each(rows.Read(n.sb, sb.FDBTable.Table), "stale FDB", func(r *derive.Run, id ovsdb.UUID, row sb.FDB) {
		if !inUse.Has(r, keys{Left: row.DPKey(), Right: row.PortKey()}) {
			stale.Delete(r, id)
		}
	})
}
