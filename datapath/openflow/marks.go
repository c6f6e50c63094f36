package openflow

import (
	"bytes"
	"crypto/sha256"
	"encoding/binary"
)

// A flowMark tells a flow from any other, in whatever form the bridge prints its match and its actions.
// The cookie cannot: ovn-detrace takes it for the start of a row's UUID. So the first action is a note, with a hash of the flow.
type flowMark struct {
	cookieGroup
	hash [6]byte
}

// A cookieGroup is the flows that one message can remove without naming their matches.
type cookieGroup struct {
	cookie uint64
	table  Table
}

// A Flow is what stands at a FlowKey.
type Flow struct {
	// Actions is an Actions as a string.
	Actions string
	// Cookie is the start of the UUID of the row that the flow is for, or zero.
	Cookie uint32
}

func markOf(key FlowKey, flow Flow) flowMark {
	text := append16(make([]byte, 0, 256), int(key.Table), int(key.Priority), len(key.Match))
	sum := sha256.Sum256(append(append(text, key.Match...), flow.Actions...))
	return flowMark{cookieGroup{uint64(flow.Cookie), key.Table}, [6]byte(sum[:])}
}

// noteHeader comes before the six bytes of a note.
var noteHeader = append16(append32(append16(nil, experimenter, 16), niciraVendor), 8)

// A description is a flow as the bridge describes it.
type description []byte

const matchAt = 24

// afterBlock skips a part of the description whose second field is its length.
func afterBlock(b []byte) []byte {
	if len(b) < 4 {
		return nil
	}
	size := min((int(binary.BigEndian.Uint16(b[2:]))+7)&^7, len(b))
	return b[size:]
}

func (d description) statistics() []byte {
	return afterBlock(d[matchAt:])
}

// mark has no hash for another program's flow.
func (d description) mark() flowMark {
	const tableAt, cookieAt, instructionHeader = 4, 16, 8
	mark := flowMark{cookieGroup: cookieGroup{binary.BigEndian.Uint64(d[cookieAt:]), Table(d[tableAt])}}
	instructions := afterBlock(d.statistics())
	if hash, hasNote := bytes.CutPrefix(instructions[min(instructionHeader, len(instructions)):], noteHeader); hasNote {
		copy(mark.hash[:], hash)
	}
	return mark
}

func eachFlow(c *Conn, table Table, visit func(description)) error {
	return eachRecord(c, flowQuery(flowDescriptions, table), matchAt, func(b []byte) { visit(b) })
}
