package openflow

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"
)

// Reporter is told when the bridge refuses a flow or a group, and when that
// stops mattering.
type Reporter interface {
	Raise(subject, message string)
	Clear(subject, message string)
}

// Tables makes a bridge hold exactly the flows and groups that it is given. It
// changes them by difference and in one bundle, so no packet sees a mixture.
//
// A flow's cookie is a hash of the flow. So the cookies alone tell what a bridge
// holds, in whatever form it prints its flows, and a restart changes nothing.
type Tables struct {
	reporter Reporter
	// foreign tables hold flows that the bridge learns by itself.
	foreign []Table

	flows  map[FlowKey]string
	groups map[GroupID][]Bucket

	// What the bridge may lack, and what it may hold besides.
	newFlows    map[FlowKey]bool
	staleFlows  map[flowMark]bool
	dirtyGroups map[GroupID]bool

	refusedFlows  map[FlowKey]refusal
	refusedGroups map[GroupID]refusal
	adopted       *Conn
}

type flowMark struct {
	table  Table
	cookie uint64
}

type refusal struct{ subject, message string }

// All cookies begin with the same byte.
const (
	cookieTag     = 0x6b << 56
	cookieTagMask = 0xff << 56
)

func markOf(key FlowKey, actions string) flowMark {
	text := append16(make([]byte, 0, 256), int(key.Table), int(key.Priority), len(key.Match))
	sum := sha256.Sum256(append(append(text, key.Match...), actions...))
	return flowMark{key.Table, binary.BigEndian.Uint64(sum[:])&^cookieTagMask | cookieTag}
}

// NewTables returns empty tables, which leave the foreign ones alone.
func NewTables(reporter Reporter, foreign ...Table) *Tables {
	t := &Tables{
		reporter: reporter, foreign: foreign, flows: map[FlowKey]string{}, groups: map[GroupID][]Bucket{},
		refusedFlows: map[FlowKey]refusal{}, refusedGroups: map[GroupID]refusal{},
	}
	t.settle()
	return t
}

// settle makes new maps, since walking one costs as much as it ever held.
func (t *Tables) settle() {
	t.newFlows, t.staleFlows, t.dirtyGroups = map[FlowKey]bool{}, map[flowMark]bool{}, map[GroupID]bool{}
}

// Len returns the number of flows.
func (t *Tables) Len() int { return len(t.flows) }

// SetFlow gives the flow at key the actions, which are an Actions as a string.
func (t *Tables) SetFlow(key FlowKey, actions string) {
	t.DeleteFlow(key)
	t.flows[key], t.newFlows[key] = actions, true
}

// DeleteFlow removes the flow at key, if there is one.
func (t *Tables) DeleteFlow(key FlowKey) {
	if actions, ok := t.flows[key]; ok && !t.newFlows[key] {
		t.staleFlows[markOf(key, actions)] = true
	}
	delete(t.flows, key)
	delete(t.newFlows, key)
	forgive(t.reporter, t.refusedFlows, key)
}

// SetGroup makes a select group. With no buckets, it removes the group.
func (t *Tables) SetGroup(id GroupID, buckets []Bucket) {
	if t.groups[id], t.dirtyGroups[id] = buckets, true; len(buckets) == 0 {
		delete(t.groups, id)
	}
	forgive(t.reporter, t.refusedGroups, id)
}

func forgive[K comparable](reporter Reporter, refusals map[K]refusal, key K) {
	if r, ok := refusals[key]; ok {
		reporter.Clear(r.subject, r.message)
		delete(refusals, key)
	}
}

// Sync returns once the bridge has all changes, apart from what it refuses. On a
// connection that it has not seen, it first reads what the bridge holds.
func (t *Tables) Sync(c *Conn) error {
	if t.adopted != c {
		if err := t.adopt(c); err != nil {
			return fmt.Errorf("read the bridge's flows: %w", err)
		}
	}
	for t.adopted = nil; ; {
		changes, refuse := t.plan()
		if len(changes) == 0 {
			break
		}
		refused, applied, err := c.commit(changes)
		if err != nil {
			return fmt.Errorf("change the bridge's flows: %w", err)
		}
		for at, cause := range refused {
			if refuse[at] == nil {
				return fmt.Errorf("remove a flow: %w", cause)
			}
			refuse[at](cause)
		}
		if applied {
			break
		}
	}
	t.settle()
	t.adopted = c
	return nil
}

// plan returns the changes, each with what to do if it is refused.
func (t *Tables) plan() (changes []message, refuse []func(error)) {
	add := func(m message, onRefusal func(error)) {
		if len(m)+bundleOverhead > maxMessage {
			onRefusal(errTooLarge)
		} else {
			changes, refuse = append(changes, m), append(refuse, onRefusal)
		}
	}
	for mark := range t.staleFlows {
		add(deleteFlows(mark.table, mark.cookie), nil)
	}
	for id := range t.dirtyGroups {
		if buckets := t.groups[id]; buckets != nil {
			add(putGroup(id, buckets), func(cause error) {
				delete(t.dirtyGroups, id)
				t.refusedGroups[id] = t.report(fmt.Sprintf("OpenFlow group %d", id), cause)
			})
		}
	}
	for key := range t.newFlows {
		add(addFlow(key, markOf(key, t.flows[key]).cookie, t.flows[key]), func(cause error) {
			delete(t.newFlows, key)
			t.refusedFlows[key] = t.report(fmt.Sprintf("a flow of priority %d in OpenFlow table %d", key.Priority, key.Table), cause)
		})
	}
	for id := range t.dirtyGroups {
		if t.groups[id] == nil {
			add(deleteGroup(id), nil)
		}
	}
	return changes, refuse
}

func (t *Tables) report(subject string, cause error) refusal {
	r := refusal{subject, "Open vSwitch refuses it: " + cause.Error()}
	t.reporter.Raise(r.subject, r.message)
	return r
}

func (t *Tables) adopt(c *Conn) error {
	const tableAt, cookieAt, groupIDAt = 4, 16, 4
	t.settle()
	err := eachRecord(c, flowQuery(flowDescriptions, 0, 0), cookieAt+8, func(b []byte) {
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
	for id, buckets := range t.groups {
		t.SetGroup(id, buckets)
	}
	const allGroups = 0xfffffffc
	return eachRecord(c, append32(newMultipart(groupDescriptions), allGroups, 0), groupIDAt+4, func(b []byte) {
		t.dirtyGroups[GroupID(binary.BigEndian.Uint32(b[groupIDAt:]))] = true
	})
}

// eachRecord visits the records of a multipart reply, which begin with their length.
func eachRecord(c *Conn, query message, leastSize int, visit func([]byte)) error {
	replies, err := c.request(query)
	for _, m := range replies {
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
	}
	return err
}

// Audit counts the flows of a bridge that is in sync. If someone else has added
// or removed any, it returns false, and the next Sync repairs that.
func (t *Tables) Audit(c *Conn) (intact bool, err error) {
	queries := []message{flowQuery(aggregateStats, cookieTag, cookieTagMask), flowQuery(aggregateStats, 0, 0)}
	for _, table := range t.foreign {
		query := flowQuery(aggregateStats, 0, 0)
		query[16] = byte(table)
		queries = append(queries, query)
	}
	replies, err := c.request(queries...)
	if err != nil {
		return false, err
	}
	if len(replies) != len(queries) {
		return false, errMalformed
	}
	ours, all := flowCount(replies[0]), flowCount(replies[1])
	for _, m := range replies[2:] {
		all -= flowCount(m)
	}
	if intact = ours == all && ours == len(t.flows)-len(t.refusedFlows); !intact {
		t.adopted = nil
	}
	return intact, nil
}

func flowCount(m message) int {
	const flowCountField = 0x8002<<16 | 3<<9 | 4
	for b := m[min(20, len(m)):]; len(b) >= 8; b = b[min(4+int(b[3]), len(b)):] {
		if binary.BigEndian.Uint32(b) == flowCountField {
			return int(binary.BigEndian.Uint32(b[4:]))
		}
	}
	return 0
}
