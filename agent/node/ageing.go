package node

import (
	"time"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// usage is the packet counts of the flows of learned rows, when they were last read.
type usage struct {
	counts map[of.FlowKey]uint64
	due    time.Time
}

// refreshLearned renews the rows that packets have confirmed, once they are a
// quarter as old as they may get. A neighbour that only gets packets is then asked.
func (n *node) refreshLearned(data *ovsdb.Snapshot) {
	const share, longestPause = 4, time.Minute
	if n.Ageing.Len() == 0 {
		n.usage = usage{}
		return
	}
	now := time.Now()
	if now.Before(n.usage.due) {
		return
	}
	before, pause := n.usage.counts, longestPause
	n.usage = usage{map[of.FlowKey]uint64{}, now.Add(time.Second)}
	countOf, err := n.bridge.tables.PacketCounts(n.bridge.conn, lflow.TableCheckFDB, lflow.TableNeighborInUse, lflow.TableCheckNeighbor,
		lflow.TableGetNeighbor)
	if err != nil {
		return
	}
	renewed := map[ovsdb.UUID]bool{}
	for key, learned := range n.Ageing.All() {
		pause, n.usage.counts[key] = min(pause, learned.Limit/share), before[key]
		written := time.UnixMilli(sb.FDBTable.Timestamp.Of(data.Row(learned.Table, learned.ID)))
		if count := countOf(key); count != before[key] && now.Sub(written) > learned.Limit/share {
			n.usage.counts[key] = count
			renewed[learned.ID] = true
			n.services.Refresh(learned.Table, learned.ID)
		}
	}
	for key, needed := range n.Needed.All() {
		n.usage.counts[key] = countOf(key)
		written := time.UnixMilli(sb.FDBTable.Timestamp.Of(data.Row(needed.Table, needed.ID)))
		if countOf(key) != before[key] && !renewed[needed.ID] && now.Sub(written) > needed.Limit/share {
			n.services.Ask(needed.Question)
		}
	}
	n.usage.due = now.Add(pause)
}
