package openflow

import (
	"encoding/binary"
	"errors"
	"slices"
)

// monitorChanges asks to be told of flows that others add or modify, which may keep
// their number. An Open vSwitch before 3.0 refuses, and goes without.
func (c *Conn) monitorChanges() error {
	const id, onAdd, onModify, add = 1, 2, 8, 0
	request := append(append16(append32(newMultipart(flowMonitor), id, anything, anything), onAdd|onModify), allTables, add)
	_, err := c.request(appendMatch(request, ""))
	if errors.As(err, new(Error)) {
		return nil
	}
	return err
}

func (m message) isFlowUpdate() bool {
	return m.kind() == multipartReply && len(m) >= 16 && binary.BigEndian.Uint16(m.body()) == flowMonitor
}

func (c *Conn) noteUpdates(m message) {
	const eventAt, tableAt, added, modified, leastSize = 2, 4, 1, 3, 8
	c.mu.Lock()
	defer c.mu.Unlock()
	_ = visitRecords(m, leastSize, func(b []byte) {
		switch binary.BigEndian.Uint16(b[eventAt:]) {
		case added:
			c.added[b[tableAt]] = true
		case modified:
			c.modified[b[tableAt]] = true
		}
	})
}

// renewModified has the next Sync send each table again in which a flow was modified.
func (t *Tables) renewModified(c *Conn) (found bool) {
	c.mu.Lock()
	modified := c.modified
	clear(c.modified[:])
	c.mu.Unlock()
	for _, table := range t.foreign {
		modified[table] = false
	}
	if !slices.Contains(modified[:], true) {
		return false
	}
	for key, held := range t.flows {
		if modified[key.Table] && held.serial <= t.sent {
			forgive(t.reporter, t.refusedFlows, key)
			t.send(key, held.Flow)
		}
	}
	return true
}

// noteAdded has the next Sync read the bridge again, if a flow was added to it.
func (t *Tables) noteAdded(c *Conn) (found bool) {
	c.mu.Lock()
	added := c.added
	clear(c.added[:])
	c.mu.Unlock()
	for _, table := range t.foreign {
		added[table] = false
	}
	found = slices.Contains(added[:], true)
	if found {
		t.adopted = nil
	}
	return found
}
