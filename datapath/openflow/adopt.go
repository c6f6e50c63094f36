package openflow

import (
	"encoding/binary"
	"fmt"
	"slices"
)

func (t *Tables) adopt(c *Conn) error {
	const groupIDAt = 4
	missing, strays, err := t.compare(c)
	if err != nil {
		return err
	}
	t.adoptFlows(missing, strays)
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

// compare reads the bridge, and returns the flows that it lacks and those that it has besides. If it has none, both are nil.
func (t *Tables) compare(c *Conn) (missing map[FlowKey]bool, strays map[flowMark]bool, err error) {
	strays = map[flowMark]bool{}
	err = eachFlow(c, allTables, func(d description) {
		if mark := d.mark(); !slices.Contains(t.foreign, mark.table) {
			strays[mark] = true
		}
	})
	if err != nil || len(strays) == 0 {
		return nil, nil, err
	}
	missing = map[FlowKey]bool{}
	for key, held := range t.flows {
		if mark := markOf(key, held.Flow); strays[mark] {
			delete(strays, mark)
		} else {
			missing[key] = true
		}
	}
	return missing, strays, nil
}

// adoptFlows removes a stray flow with all that share its cookie, and sends those again: its match may not read back as it was written.
func (t *Tables) adoptFlows(missing map[FlowKey]bool, strays map[flowMark]bool) {
	t.dirtyGroups, t.heldMeters = map[GroupID]bool{}, map[MeterID]Meter{}
	t.staleFlows, t.strayFlows = nil, map[cookieGroup]bool{}
	for mark := range strays {
		t.strayFlows[mark.cookieGroup] = true
	}
	isBlank := missing == nil
	// At a start on an empty bridge, the list is right as it is.
	if isBlank && t.sent == 0 && len(t.newFlows) == len(t.flows) && len(t.refusedFlows) == 0 {
		return
	}
	t.sent += uint64(len(t.newFlows))
	t.newFlows = nil
	for key, held := range t.flows {
		forgive(t.reporter, t.refusedFlows, key)
		if isBlank || missing[key] || t.strayFlows[cookieGroup{uint64(held.Cookie), key.Table}] {
			t.send(key, held.Flow)
		}
	}
}

// Differences reads the bridge, and describes the flows that it lacks or has besides. It changes nothing.
func (t *Tables) Differences(c *Conn) (found []string, err error) {
	missing, strays, err := t.compare(c)
	if err != nil {
		return nil, err
	}
	for key := range t.flows {
		if missing == nil || missing[key] {
			found = append(found, t.subjectOf(key)+": the bridge lacks it")
		}
	}
	for mark := range strays {
		found = append(found, fmt.Sprintf("a flow with the cookie %#x in OpenFlow table %d: nothing asks for it", mark.cookie, mark.table))
	}
	return found, nil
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
