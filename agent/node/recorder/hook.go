package recorder

import (
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// An Event is what a logical flow does with a packet. A bridge keeps its flows across an upgrade, so the numbers stay.
type Event uint8

// The events.
const (
	// Permitted is a rule that allows or passes on. PermittedLast also leaves its id in the packet, which only kiln's northd has room for.
	Permitted     Event = 1
	PermittedLast Event = 2
	// Sent and Received are a connection that has passed the ACLs of one port.
	Sent     Event = 3
	Received Event = 4

	DroppedByRule    Event = 16
	RejectedByRule   Event = 17
	DroppedByDefault Event = 18
	Insecure         Event = 19
	BadFrame         Event = 20
	Unrouted         Event = 21
	Unbacked         Event = 22
	UnbackedRejected Event = 23
	Unswitched       Event = 24
	Unconnected      Event = 25
)

// A class is packets that share their meters.
type class uint8

const (
	drops class = iota
	allowed
	// dials are the connections to Services that are not watched.
	dials
	classCount
)

// The clone has these registers to itself.
var (
	noteField   = of.Reg(0)
	ruleField   = of.Reg(1)
	originField = of.Reg(2)

	eventBits = of.Subfield{Field: noteField, Width: 8}
	// dropBit is set in the Event of every drop.
	dropBit   = noteField.Bit(4)
	egressBit = noteField.Bit(8)
	classBits = of.Subfield{Field: noteField, Offset: 9, Width: 2}
	// takenBit marks a packet that TableRepeats has seen to.
	takenBit = noteField.Bit(16)
)

// A RuleID is the start of the UUID of a Northbound row.
type RuleID uint32

// A Hook is what recording adds to a flow. The zero Hook adds nothing.
type Hook struct {
	Rule     RuleID
	Event    Event
	IsEgress bool
}

// Actions returns those that come before the flow's own.
func (h Hook) Actions() (actions of.Actions) {
	note := of.Number(h.Event)
	if h.IsEgress {
		note = note.Or(of.Number(1).Shl(egressBit.Offset))
	}
	count := actions.Set(ruleField, of.Number(h.Rule))
	if h.Rule != 0 {
		count = count.Resubmit(lflow.TableRuleCounts)
	}
	switch h.Event {
	case 0:
		return nil
	case PermittedLast:
		return count
	case Permitted:
		return actions.Clone(count)
	case Sent, Received:
		return actions.Clone(actions.Set(noteField, note).Resubmit(lflow.TableRecordChoice))
	}
	return actions.Clone(count.Set(noteField, note).Resubmit(lflow.TableRecordChoice))
}

func with(m of.Match, bits of.Subfield, value of.Value) of.Match {
	return m.WithMasked(bits.Field, value.Shl(bits.Offset), of.Ones(bits.Width).Shl(bits.Offset))
}

func ofEvent(e Event) of.Match { return with(nil, eventBits, of.Number(e)) }

func ofClass(c class) of.Match { return with(nil, classBits, of.Number(c)) }

// both takes two matches on different bits.
func both(a, b of.Match) of.Match {
	m, _ := a.And(b)
	return m
}
