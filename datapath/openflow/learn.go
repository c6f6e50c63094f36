package openflow

import (
	"encoding/binary"
	"hash/crc32"
	"math"
)

// LearnedFlow is a flow that the bridge adds by itself, modelled on a packet. It goes
// when the last flow whose action made it does.
type LearnedFlow struct {
	Table Table
	// IdleSeconds, if not zero, is how long the flow outlives its last packet.
	// Open vSwitch takes only 16 bits, so more is kept in the cookie, for Forget.
	IdleSeconds uint32
	// The flow matches Match, and in the fields of Same what the packet has there.
	Match Match
	Same  []Field
	// Mirrored holds pairs: it matches in the first field what the packet has in the second.
	Mirrored [][2]Field
	// Loads are the flow's actions.
	Loads []Assignment
}

// Assignment gives a subfield a value.
type Assignment struct {
	To    Subfield
	Value Value
}

// mostLearned bounds the flows of one LearnedFlow, as a sender chooses what its packets have in them.
const mostLearned = 16384

// Learn adds a flow to the bridge.
func (a Actions) Learn(l LearnedFlow) Actions {
	const immediate, load, priority, deleteLearned = 1 << 13, 1 << 11, 0x8000, 2
	place := func(b []byte, s Subfield) []byte { return append16(s.Field.appendHeader(b, false), s.Offset) }
	constant := func(b []byte, kind int, to Subfield, v Value) []byte {
		wide := v.Bytes()
		return place(append(append16(b, immediate|kind|to.Width), wide[16-(to.Width+15)/16*2:]...), to)
	}
	var specs []byte
	for _, t := range l.Match {
		specs = constant(specs, 0, t.Field.All(), t.Value)
	}
	for _, f := range l.Same {
		specs = place(place(append16(specs, f.Bits()), f.All()), f.All())
	}
	for _, pair := range l.Mirrored {
		specs = place(place(append16(specs, pair[0].Bits()), pair[1].All()), pair[0].All())
	}
	for _, assignment := range l.Loads {
		specs = constant(specs, load, assignment.To, assignment.Value)
	}
	idle := l.IdleSeconds
	cookie := uint64(crc32.ChecksumIEEE(specs))
	if idle > math.MaxUint16 {
		idle, cookie = 0, cookie|uint64(idle)<<32
	}
	return a.nicira(45, func(b []byte) []byte {
		b = binary.BigEndian.AppendUint64(append16(b, int(idle), 0, priority), cookie)
		b = append16(append(append16(b, deleteLearned), byte(l.Table), 0), 0, 0)
		return append(append32(b, mostLearned, 0), specs...)
	})
}

// Forget removes the learned flows of a table that have been idle for longer than Open vSwitch can count.
func (c *Conn) Forget(table Table) error {
	const cookieAt, matchAt, idleTime, deleteMatching = 16, 24, 1, 3
	var deletions []message
	err := eachRecord(c, flowQuery(flowDescriptions, table), matchAt+4, func(b []byte) {
		cookie := binary.BigEndian.Uint64(b[cookieAt:])
		size := int(binary.BigEndian.Uint16(b[matchAt+2:]))
		end := matchAt + (size+7)&^7
		if limit := cookie >> 32; limit > 0 && size >= 4 && end <= len(b) && statistic(b[end:], idleTime)>>32 >= limit {
			key := FlowKey{Table: table, Match: string(b[matchAt+4 : matchAt+size])}
			deletions = append(deletions, appendFlowMod(newMessage(flowMod), deleteMatching, key, cookie, ^uint64(0)))
		}
	})
	if err == nil && len(deletions) > 0 {
		_, err = c.request(deletions...)
	}
	return err
}
