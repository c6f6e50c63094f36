package openflow

import "encoding/binary"

// Audit counts the flows of a bridge that is in sync. If someone else has added,
// removed or modified any, it returns false, and the next Sync repairs that.
func (t *Tables) Audit(c *Conn) (intact bool, err error) {
	if t.renewModified(c) {
		return false, nil
	}
	// The bridge may learn a flow between two counts, so one mismatch proves nothing.
	for range 2 {
		ours, others, err := t.count(c)
		if err != nil || others == 0 && ours == len(t.flows)-len(t.refusedFlows) {
			return err == nil, err
		}
	}
	t.adopted = nil
	return false, nil
}

// IsBlank reports whether the bridge has no flows but those that it learned, as
// after a restart of ovs-vswitchd.
func (t *Tables) IsBlank(c *Conn) (bool, error) {
	ours, others, err := t.count(c)
	return ours+others <= 0, err
}

func (t *Tables) count(c *Conn) (ours, others int, err error) {
	queries := []message{flowQuery(aggregateStats, allTables, cookieTag, cookieTagMask), flowQuery(aggregateStats, allTables, 0, 0)}
	for _, table := range t.foreign {
		queries = append(queries, flowQuery(aggregateStats, table, 0, 0))
	}
	replies, err := c.request(queries...)
	if err != nil {
		return 0, 0, err
	}
	if len(replies) != len(queries) {
		return 0, 0, errMalformed
	}
	const flowCount, statisticsAt = 3, 16
	for i, m := range replies {
		switch n := int(statistic(m[min(statisticsAt, len(m)):], flowCount)); i {
		case 0:
			ours, others = n, -n
		case 1:
			others += n
		default:
			others -= n
		}
	}
	return ours, others, nil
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
	const cookieAt, matchAt, packetCount = 16, 24, 4
	counts := map[flowMark]uint64{}
	for _, table := range tables {
		err := eachRecord(c, flowQuery(flowDescriptions, table, 0, 0), matchAt+4, func(b []byte) {
			end := matchAt + (int(binary.BigEndian.Uint16(b[matchAt+2:]))+7)&^7
			counts[flowMark{table, binary.BigEndian.Uint64(b[cookieAt:])}] = statistic(b[min(end, len(b)):], packetCount)
		})
		if err != nil {
			return nil, err
		}
	}
	return func(key FlowKey) uint64 { return counts[markOf(key, t.flows[key].actions)] }, nil
}
