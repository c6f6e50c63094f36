package openflow

import (
	"encoding/binary"
	"fmt"
	"slices"
)

func (t *Tables) adopt(c *Conn) error {
	const tableAt, cookieAt, groupIDAt = 4, 16, 4
	t.settle()
	err := eachRecord(c, flowQuery(flowDescriptions, allTables, 0, 0), cookieAt+8, func(b []byte) {
		if table := Table(b[tableAt]); !slices.Contains(t.foreign, table) {
			t.staleFlows[flowMark{table, binary.BigEndian.Uint64(b[cookieAt:])}] = true
		}
	})
	if err != nil {
		return err
	}
	for key, actions := range t.flows {
		forgive(t.reporter, t.refusedFlows, key)
		if mark := markOf(key, actions); t.staleFlows[mark] {
			delete(t.staleFlows, mark)
		} else {
			t.newFlows[key] = true
		}
	}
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

// Differences reads the bridge, and describes the flows that it lacks or has besides. It changes nothing.
func (t *Tables) Differences(c *Conn) (found []string, err error) {
	scratch := NewTables(t.reporter, t.foreign...)
	scratch.flows = t.flows
	err = scratch.adopt(c)
	for key := range scratch.newFlows {
		found = append(found, t.subjectOf(key)+": the bridge lacks it")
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
