package openflow

import "encoding/binary"

// Report sends the start of the packet to the connections that Listen for an id. The meter limits only that copy, and the packet goes on.
func (a Actions) Report(listener uint16, userdata []byte, meter MeterID) Actions {
	const lengthProperty, listenerProperty, userdataProperty, meterProperty, length = 0, 1, 3, 5, 256
	return a.nicira(37, func(b []byte) []byte {
		b = appendProperty(append16(b, 0, 0, 0), lengthProperty, append16(nil, length))
		b = appendProperty(b, listenerProperty, append16(nil, int(listener)))
		b = appendProperty(b, userdataProperty, userdata)
		return appendProperty(b, meterProperty, append32(nil, uint32(meter)))
	})
}

// Listen has the connection get the packets that Report sends to an id, and no others. The bridge has a queue for each connection.
func (c *Conn) Listen(listener uint16) error {
	const setControllerID = 20
	_, err := c.request(append16(newVendorMessage(setControllerID), 0, 0, 0, int(listener)))
	return err
}

// Change adds and removes flows of the tables that are foreign to Tables.
func (c *Conn) Change(added map[FlowKey]Flow, removed []FlowKey) error {
	var messages []message
	for _, key := range removed {
		messages = append(messages, deleteFlow(key))
	}
	for key, flow := range added {
		messages = append(messages, addFlow(key, flow))
	}
	if len(messages) == 0 {
		return nil
	}
	_, err := c.request(messages...)
	return err
}

// Empty removes all flows of such a table.
func (c *Conn) Empty(table Table) error {
	const deleteMatching = 3
	_, err := c.request(appendFlowMod(newMessage(flowMod), deleteMatching, FlowKey{Table: table}, 0, 0))
	return err
}

// PacketsByCookie returns how many packets each flow of a table has taken. The datapath's counts arrive up to a second late.
func (c *Conn) PacketsByCookie(table Table) (map[uint32]uint64, error) {
	const packetCount = 4
	counts := map[uint32]uint64{}
	err := eachFlow(c, table, func(d description) { counts[uint32(d.mark().cookie)] += statistic(d.statistics(), packetCount) })
	return counts, err
}

// MeterDrops returns how many packets each meter has found beyond its first band.
func (c *Conn) MeterDrops() (map[MeterID]uint64, error) {
	const meterStats, allMeters, lengthAt, bandsAt, bandSize = 9, 0xffffffff, 4, 40, 16
	replies, err := c.request(append32(newMultipart(meterStats), allMeters, 0))
	drops := map[MeterID]uint64{}
	for _, m := range replies {
		if m.kind() != multipartReply || len(m) < 16 {
			return nil, errMalformed
		}
		for b := m[16:]; len(b) >= bandsAt; {
			size := int(binary.BigEndian.Uint16(b[lengthAt:]))
			if size < bandsAt || size > len(b) {
				return nil, errMalformed
			}
			if size >= bandsAt+bandSize {
				drops[MeterID(binary.BigEndian.Uint32(b))] = binary.BigEndian.Uint64(b[bandsAt:])
			}
			b = b[size:]
		}
	}
	return drops, err
}
