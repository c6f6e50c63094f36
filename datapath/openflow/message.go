package openflow

import (
	"encoding/binary"
	"fmt"
)

const (
	version    = 0x06
	headerSize = 8
	maxMessage = 0xffff

	allTables      = 0xff
	anything       = 0xffffffff // as a port, a group or a buffer
	controllerPort = 0xfffd
)

type messageType uint8

const (
	hello            messageType = 0
	errorMessage     messageType = 1
	echoRequest      messageType = 2
	echoReply        messageType = 3
	vendor           messageType = 4
	setConfig        messageType = 9
	packetOut        messageType = 13
	flowMod          messageType = 14
	groupMod         messageType = 15
	multipartRequest messageType = 18
	multipartReply   messageType = 19
	barrierRequest   messageType = 20
	barrierReply     messageType = 21
	meterMod         messageType = 29
	bundleControl    messageType = 33
	bundleAdd        messageType = 34
)

// The subtypes of Nicira's vendor messages.
const (
	setPacketInFormat = 16
	optionTableMod    = 24
	optionTableQuery  = 25
	resume            = 28
	flushZone         = 29
	packetIn2         = 30
	flushConnections  = 32
)

// A message is one whole OpenFlow message.
type message []byte

func newMessage(kind messageType) message {
	return append(make(message, 0, 256), version, byte(kind), 0, 0, 0, 0, 0, 0)
}

func newVendorMessage(subtype uint32) message {
	return append32(newMessage(vendor), niciraVendor, subtype)
}

func (m message) kind() messageType { return messageType(m[1]) }
func (m message) xid() uint32       { return binary.BigEndian.Uint32(m[4:]) }
func (m message) body() []byte      { return m[headerSize:] }

// seal completes the header.
func (m message) seal(xid uint32) message {
	binary.BigEndian.PutUint32(m[4:], xid)
	return setLength(m, 0)
}

// Error is the switch's refusal of a message.
type Error struct{ Type, Code uint16 }

func (e Error) Error() string {
	names := map[uint16]string{
		1: "bad request", 2: "bad action", 3: "bad instruction", 4: "bad match", 5: "flow change failed", 6: "group change failed",
		12: "meter change failed", 17: "bundle failed",
	}
	if name, ok := names[e.Type]; ok {
		return fmt.Sprintf("%s (OpenFlow error %d.%d)", name, e.Type, e.Code)
	}
	return fmt.Sprintf("OpenFlow error %d.%d", e.Type, e.Code)
}

func (m message) asError() error {
	if len(m.body()) < 4 {
		return errMalformed
	}
	return Error{binary.BigEndian.Uint16(m.body()), binary.BigEndian.Uint16(m.body()[2:])}
}

// FlowKey is a flow's place. A table holds one flow for each priority and match.
type FlowKey struct {
	Table    Table
	Priority uint16
	// Match is the result of Match.Key.
	Match string
}

func appendFlowMod(m message, command byte, key FlowKey, cookie, cookieMask uint64) message {
	m = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(m, cookie), cookieMask)
	m = append16(append(m, byte(key.Table), command), 0, 0, int(key.Priority))
	return appendMatch(append32(m, anything, anything, anything, 0), key.Match)
}

func addFlow(key FlowKey, flow Flow) message {
	const add, applyActions = 0, 4
	mark := markOf(key, flow)
	m := appendFlowMod(newMessage(flowMod), add, key, mark.cookie, 0)
	m = append16(m, applyActions, 8+len(noteHeader)+len(mark.hash)+len(flow.Actions), 0, 0)
	return append(append(append(m, noteHeader...), mark.hash[:]...), flow.Actions...)
}

func deleteFlow(key FlowKey) message {
	const deleteStrictly = 4
	return appendFlowMod(newMessage(flowMod), deleteStrictly, key, 0, 0)
}

func deleteFlows(table Table, cookie uint64) message {
	const deleteMatching = 3
	return appendFlowMod(newMessage(flowMod), deleteMatching, FlowKey{Table: table}, cookie, ^uint64(0))
}

// The kinds of multipart request.
const (
	flowDescriptions  = 1
	aggregateStats    = 2
	groupStats        = 6
	meterDescriptions = 10
	flowMonitor       = 16
)

func newMultipart(kind int) message { return append16(newMessage(multipartRequest), kind, 0, 0, 0) }

func flowQuery(kind int, table Table) message {
	m := append32(append(newMultipart(kind), byte(table), 0, 0, 0), anything, anything, 0)
	return appendMatch(append32(m, 0, 0, 0, 0), "") // any cookie
}

// A bundle is atomic and ordered.
const (
	bundleFlags   = 3
	bundleOpen    = 0
	bundleCommit  = 4
	bundleDiscard = 6
	// bundleOverhead is what wrapping adds to a message.
	bundleOverhead = 16
)

func controlBundle(id uint32, request int) message {
	return append16(append32(newMessage(bundleControl), id), request, bundleFlags)
}

// inBundle wraps a message, which must carry the xid of its wrapper.
func inBundle(id, xid uint32, m message) message {
	return append(append16(append32(newMessage(bundleAdd), id), 0, bundleFlags), m.seal(xid)...)
}
