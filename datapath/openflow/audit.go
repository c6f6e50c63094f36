package openflow

import "encoding/binary"

// Audit counts the flows of a bridge that is in sync. If someone else has added,
// removed or modified any, it returns false, and the next Sync repairs that.
func (t *Tables) Audit(c *Conn) (intact bool, err error) {
	if t.renewModified(c) || t.noteAdded(c) {
		return false, nil
	}
	// The bridge may learn a flow between two counts, so one mismatch proves nothing.
	for range 2 {
		count, err := t.count(c)
		if err != nil || count == len(t.flows)-len(t.refusedFlows) {
			return err == nil, err
		}
	}
	t.adopted = nil
	return false, nil
}

// IsBlank reports whether the bridge has no flows but those that it learned, as
// after a restart of ovs-vswitchd.
func (t *Tables) IsBlank(c *Conn) (bool, error) {
	count, err := t.count(c)
	return count <= 0, err
}

// count leaves out the flows that the bridge has learned.
func (t *Tables) count(c *Conn) (count int, err error) {
	queries := []message{flowQuery(aggregateStats, allTables)}
	for _, table := range t.foreign {
		queries = append(queries, flowQuery(aggregateStats, table))
	}
	replies, err := c.request(queries...)
	if err != nil {
		return 0, err
	}
	if len(replies) != len(queries) {
		return 0, errMalformed
	}
	const flowCount, statisticsAt = 3, 16
	for i, m := range replies {
		if n := int(statistic(m[min(statisticsAt, len(m)):], flowCount)); i == 0 {
			count = n
		} else {
			count -= n
		}
	}
	return count, nil
}

// statistic finds a counter in a list of them.
func statistic(b []byte, number byte) uint64 {
	const class = 0x8002
	for b = b[min(4, len(b)):]; len(b) >= 4 && len(b) >= 4+int(b[3]); b = b[4+int(b[3]):] {
		if binary.BigEndian.Uint16(b) == class && b[2] == number<<1 && b[3] <= 8 {
			return valueOf(b[4:][:b[3]]).Lo
		}
	}
	return 0
}

// PacketCounts returns a function that tells how many packets a flow of the
// given tables had taken at the time of the call.
func (t *Tables) PacketCounts(c *Conn, tables ...Table) (func(FlowKey) uint64, error) {
	const packetCount = 4
	counts := map[flowMark]uint64{}
	for _, table := range tables {
		err := eachFlow(c, table, func(d description) { counts[d.mark()] = statistic(d.statistics(), packetCount) })
		if err != nil {
			return nil, err
		}
	}
	return func(key FlowKey) uint64 { return counts[markOf(key, t.flows[key].Flow)] }, nil
}
