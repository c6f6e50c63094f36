package openflow

import (
	"errors"
	"fmt"
	"iter"
)

// Reporter is told when the bridge refuses a flow or a group, and when that
// stops mattering.
type Reporter interface {
	Raise(subject, message string)
	Clear(subject, message string)
}

// Tables makes a bridge hold exactly the flows and groups that it is given. It
// changes them by difference and in one bundle, so no packet sees a mixture. A restart changes nothing.
type Tables struct {
	reporter Reporter
	// Describe, if set, names what a refused flow is for, or returns nothing.
	Describe func(FlowKey) string
	// foreign tables hold flows that the bridge learns by itself.
	foreign []Table

	flows  map[FlowKey]heldFlow
	groups map[GroupID]Group
	meters map[MeterID]Meter

	// What the bridge may lack, and what it may hold besides.
	newFlows    []newFlow
	staleFlows  []FlowKey
	strayFlows  map[cookieGroup]bool
	dirtyGroups map[GroupID]bool
	// heldMeters is what the bridge has under the ids that it may have wrong.
	heldMeters map[MeterID]Meter

	// sent counts the new flows before those.
	sent uint64

	refusedFlows  map[FlowKey]refusal
	refusedGroups map[GroupID]refusal
	refusedMeters map[MeterID]refusal
	// adopted is the connection by which the bridge was read, and monitored the one that hears of modified flows.
	adopted, monitored *Conn
}

type heldFlow struct {
	Flow
	// serial is its number among all that have been new, from 1.
	serial uint64
}

type newFlow struct {
	key FlowKey
	Flow
	isDropped bool
}

type refusal struct{ subject, message string }

// NewTables returns empty tables, which leave the foreign ones alone.
func NewTables(reporter Reporter, foreign ...Table) *Tables {
	t := &Tables{
		reporter: reporter, foreign: foreign, flows: map[FlowKey]heldFlow{}, groups: map[GroupID]Group{}, meters: map[MeterID]Meter{},
		refusedFlows: map[FlowKey]refusal{}, refusedGroups: map[GroupID]refusal{}, refusedMeters: map[MeterID]refusal{},
	}
	t.settle()
	return t
}

// settle makes new maps, since walking one costs as much as it ever held.
func (t *Tables) settle() {
	t.sent += uint64(len(t.newFlows))
	t.newFlows, t.staleFlows, t.strayFlows = nil, nil, nil
	t.dirtyGroups = map[GroupID]bool{}
	t.heldMeters = map[MeterID]Meter{}
}

// Len returns the number of flows.
func (t *Tables) Len() int { return len(t.flows) }

// Flows yields each flow with its place.
func (t *Tables) Flows() iter.Seq2[FlowKey, Flow] {
	return func(yield func(FlowKey, Flow) bool) {
		for key, held := range t.flows {
			if !yield(key, held.Flow) {
				return
			}
		}
	}
}

// SetFlow puts a flow at a place.
func (t *Tables) SetFlow(key FlowKey, flow Flow) {
	held, isHeld := t.flows[key]
	if isHeld && held.Flow == flow {
		return
	}
	if isHeld {
		t.withdraw(key, held)
	}
	t.send(key, flow)
}

// send has the next Sync add a flow.
func (t *Tables) send(key FlowKey, flow Flow) {
	t.newFlows = append(t.newFlows, newFlow{key: key, Flow: flow})
	t.flows[key] = heldFlow{Flow: flow, serial: t.sent + uint64(len(t.newFlows))}
}

func (t *Tables) withdraw(key FlowKey, held heldFlow) {
	if held.serial > t.sent {
		t.newFlows[held.serial-t.sent-1] = newFlow{isDropped: true}
	} else if _, isRefused := t.refusedFlows[key]; !isRefused {
		t.staleFlows = append(t.staleFlows, key)
	}
	forgive(t.reporter, t.refusedFlows, key)
}

// DeleteFlow removes the flow at key, if there is one.
func (t *Tables) DeleteFlow(key FlowKey) {
	if held, isHeld := t.flows[key]; isHeld {
		t.withdraw(key, held)
		delete(t.flows, key)
	}
}

// SetGroup makes a group. The zero Group removes it.
func (t *Tables) SetGroup(id GroupID, group Group) {
	t.groups[id], t.dirtyGroups[id] = group, true
	if group == (Group{}) {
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

// ErrVetoed means that the bridge's flows are as they were, and the changes still to be made.
var ErrVetoed = errors.New("the changes are held back, as the bridge refuses some")

// A Veto is told of a flow that the bridge refuses, and reports whether the others must not go in without it.
type Veto func(key FlowKey, cause error) bool

// Sync returns once the bridge has all changes, apart from what it refuses. On a
// connection that it has not seen, it first reads what the bridge holds.
func (t *Tables) Sync(c *Conn) error {
	return t.SyncUnless(c, func(FlowKey, error) bool { return false })
}

// SyncUnless is Sync with a veto.
func (t *Tables) SyncUnless(c *Conn, veto Veto) error {
	if t.monitored != c {
		if err := c.monitorChanges(); err != nil {
			return fmt.Errorf("watch the bridge's flows: %w", err)
		}
		t.monitored = c
	}
	if t.adopted != c {
		if err := t.adopt(c); err != nil {
			return fmt.Errorf("read the bridge's flows: %w", err)
		}
	}
	t.adopted = nil
	if err := t.putMeters(c); err != nil {
		return err
	}
	for {
		changes := t.plan()
		refused, err := t.attempt(c, changes)
		if err != nil {
			return fmt.Errorf("change the bridge's flows: %w", err)
		}
		if len(refused) == 0 {
			break
		}
		isVetoed := false
		for at, cause := range refused {
			if changes[at].kind == addingFlow && veto(changes[at].flow.key, cause) {
				isVetoed = true
			} else if !t.giveUp(changes[at], cause) {
				return fmt.Errorf("remove a flow: %w", cause)
			}
		}
		if isVetoed {
			t.adopted = c
			return ErrVetoed
		}
	}
	if err := t.removeMeters(c); err != nil {
		return err
	}
	t.settle()
	t.adopted = c
	return nil
}

// A change is one message of a bundle. It is encoded only as it is sent.
type change struct {
	kind  changeKind
	group GroupID
	flow  *newFlow
	stale *FlowKey
	stray *cookieGroup
	// run is which of the group's runs of buckets it carries.
	run int32
}

type changeKind uint8

const (
	removingFlow changeKind = iota
	removingStrays
	puttingGroup
	addingFlow
	removingGroup
)

func (t *Tables) plan() []change {
	changes := make([]change, 0, len(t.staleFlows)+len(t.dirtyGroups)+len(t.newFlows))
	for i := range t.staleFlows {
		changes = append(changes, change{kind: removingFlow, stale: &t.staleFlows[i]})
	}
	for group := range t.strayFlows {
		changes = append(changes, change{kind: removingStrays, stray: &group})
	}
	for id := range t.dirtyGroups {
		group, ok := t.groups[id]
		if runs, count := group.bucketRuns(); count > MaxBuckets {
			t.giveUp(change{kind: puttingGroup, group: id}, fmt.Errorf("it has more than %d buckets", MaxBuckets))
		} else if ok {
			for run := range runs {
				changes = append(changes, change{kind: puttingGroup, group: id, run: int32(run)})
			}
		}
	}
	for i := range t.newFlows {
		if !t.newFlows[i].isDropped {
			changes = append(changes, change{kind: addingFlow, flow: &t.newFlows[i]})
		}
	}
	for id := range t.dirtyGroups {
		if _, ok := t.groups[id]; !ok {
			changes = append(changes, change{kind: removingGroup, group: id})
		}
	}
	return changes
}

// attempt makes all changes, or returns those that stand in the way.
func (t *Tables) attempt(c *Conn, changes []change) (refused map[int]error, err error) {
	// Headers add less than this.
	const surelyFits = maxMessage - 256
	refused = map[int]error{}
	for at, change := range changes {
		isLarge := change.kind == puttingGroup ||
			change.kind == addingFlow && len(change.flow.key.Match)+len(change.flow.Actions) > surelyFits
		if isLarge && len(t.encode(change))+bundleOverhead > maxMessage {
			refused[at] = errTooLarge
		}
	}
	if len(refused) > 0 || len(changes) == 0 {
		return refused, nil
	}
	return c.commit(len(changes), func(i int) message { return t.encode(changes[i]) })
}

func (t *Tables) encode(c change) message {
	switch c.kind {
	case removingFlow:
		return deleteFlow(*c.stale)
	case removingStrays:
		return deleteFlows(c.stray.table, c.stray.cookie)
	case puttingGroup:
		runs, _ := t.groups[c.group].bucketRuns()
		if c.run > 0 {
			return appendBuckets(c.group, runs[c.run])
		}
		return putGroup(c.group, runs[0], t.groups[c.group].method)
	case addingFlow:
		return addFlow(c.flow.key, c.flow.Flow)
	}
	return deleteGroup(c.group)
}

// giveUp reports a change that is refused. It returns false for a removal, which cannot be done without.
func (t *Tables) giveUp(c change, cause error) bool {
	switch c.kind {
	case puttingGroup:
		delete(t.dirtyGroups, c.group)
		forgive(t.reporter, t.refusedGroups, c.group)
		t.refusedGroups[c.group] = t.report(fmt.Sprintf("OpenFlow group %d", c.group), cause)
	case addingFlow:
		c.flow.isDropped = true
		t.refusedFlows[c.flow.key] = t.report(t.subjectOf(c.flow.key), cause)
	default:
		return false
	}
	return true
}

func (t *Tables) subjectOf(key FlowKey) string {
	place := fmt.Sprintf("a flow of priority %d in OpenFlow table %d", key.Priority, key.Table)
	if t.Describe == nil || t.Describe(key) == "" {
		return place
	}
	return t.Describe(key) + ", " + place
}

func (t *Tables) report(subject string, cause error) refusal {
	r := refusal{subject, "Open vSwitch refuses it: " + cause.Error()}
	t.reporter.Raise(r.subject, r.message)
	return r
}
