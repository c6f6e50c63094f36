package openflow

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
)

func (t *Tables) adopt(c *Conn) error {
	const tableAt, cookieAt, groupIDAt = 4, 16, 4
	present := map[flowMark]bool{}
	err := eachRecord(c, flowQuery(flowDescriptions, allTables, 0, 0), cookieAt+8, func(b []byte) {
		if table := Table(b[tableAt]); !slices.Contains(t.foreign, table) {
			present[flowMark{table, binary.BigEndian.Uint64(b[cookieAt:])}] = true
		}
	})
	if err != nil {
		return err
	}
	t.adoptFlows(present)
	if err := t.adoptMeters(c); err != nil {
		return err
	}
	for id, group := range t.groups {
		t.SetGroup(id, group)
	}
	// Open vSwitch garbles the description of a group that outgrows a message. The counters take less room.
	const allGroups = 0xfffffffc
	return eachRecord(c, append32(newMultipart(groupStats), allGroups, 0), groupIDAt+4, func(b []byte) {
		t.dirtyGroups[GroupID(binary.BigEndian.Uint32(b[groupIDAt:]))] = true
	})
}

func (t *Tables) adoptFlows(present map[flowMark]bool) {
	t.dirtyGroups, t.heldMeters = map[GroupID]bool{}, map[MeterID]Meter{}
	t.staleFlows = present
	// At a start on an empty bridge, the list is right as it is.
	if len(present) == 0 && t.sent == 0 && len(t.newFlows) == len(t.flows) && len(t.refusedFlows) == 0 {
		return
	}
	t.sent += uint64(len(t.newFlows))
	t.newFlows = nil
	for key, held := range t.flows {
		forgive(t.reporter, t.refusedFlows, key)
		if mark := markOf(key, held.actions); present[mark] {
			delete(present, mark)
		} else {
			t.send(key, held.actions)
		}
	}
}

// Differences reads the bridge, and describes the flows that it lacks or has besides. It changes nothing.
func (t *Tables) Differences(c *Conn) (found []string, err error) {
	scratch := NewTables(t.reporter, t.foreign...)
	scratch.flows, scratch.sent = maps.Clone(t.flows), 1+t.sent+uint64(len(t.newFlows))
	err = scratch.adopt(c)
	for _, flow := range scratch.newFlows {
		found = append(found, t.subjectOf(flow.key)+": the bridge lacks it")
	}
	for mark := range scratch.staleFlows {
		found = append(found, fmt.Sprintf("the flow with the cookie %#x in OpenFlow table %d: nothing asks for it", mark.cookie,
			mark.table))
	}
	return found, err
}

// eachRecord visits the records of a multipart reply, which begin with their length.
func eachRecord(c *Conn, query message, leastSize int, visit func([]byte)) error {
	replies, err := c.request(query)
	for _, m := range replies {
		if err := visitRecords(m, leastSize, visit); err != nil {
			return err
		}
	}
	return err
}

func visitRecords(m message, leastSize int, visit func([]byte)) error {
	if m.kind() != multipartReply || len(m) < 16 {
		return errMalformed
	}
	for b := m[16:]; len(b) >= 2; {
		size := int(binary.BigEndian.Uint16(b))
		if size < leastSize || size > len(b) {
			return errMalformed
		}
		visit(b[:size])
		b = b[size:]
	}
	return nil
}
