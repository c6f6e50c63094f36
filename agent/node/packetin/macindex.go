package packetin

import (
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type macKey struct {
	datapath int64
	mac      string
}

func macKeyOf(row sb.FDB) macKey { return macKey{datapath: row.DPKey(), mac: row.MAC()} }

// macIndex finds rows of FDB. A replica has no indexes, and a walk for each packet would let a physical network keep the node busy.
type macIndex struct {
	seen *ovsdb.Snapshot
	ids  map[macKey]ovsdb.UUID
}

func (m *macIndex) find(south *ovsdb.Snapshot, key macKey) (_ sb.FDB, isKnown bool) {
	if m.ids == nil {
		m.ids = map[macKey]ovsdb.UUID{}
	}
	for change := range ovsdb.Changes(m.seen, south, sb.FDBTable.Name) {
		// The row that replaces it may have come first.
		if change.Old != nil && m.ids[macKeyOf(sb.FDB{Row: change.Old})] == change.UUID() {
			delete(m.ids, macKeyOf(sb.FDB{Row: change.Old}))
		}
		if change.New != nil {
			m.ids[macKeyOf(sb.FDB{Row: change.New})] = change.UUID()
		}
	}
	m.seen = south
	id, isKnown := m.ids[key]
	return sb.FDB{Row: south.Row(sb.FDBTable.Name, id)}, isKnown
}
