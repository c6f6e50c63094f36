package store

import (
	"encoding/binary"
	"errors"
	"fmt"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// An entry of the log is
//
//	entry    = version:byte id:uuid predecessor:uuid decision*
//	decision = kind:byte id:uuid number:uvarint name:bytes payload:bytes
//
// where bytes follow their length.
const entryVersion = 1

type decisionKind uint8

// The numbers are part of the stored format.
const (
	// created makes the database name, with the schema in payload.
	created decisionKind = iota + 1
	// opened starts the link id.
	opened
	// changed applies the record in payload to the database name, as transaction id.
	changed
	// answered, refused and blocked end the request number of link id. The
	// payload is the result for a client, or of refused the error alone. The
	// name is that of a lock which the request got.
	answered
	refused
	blocked
	// granted and revoked tell the session number of link id of the lock name.
	granted
	revoked
	// replaced is changed for a payload with a schema and all rows. The index
	// becomes at least number.
	replaced
)

type decision struct {
	kind    decisionKind
	id      ovsdb.UUID
	number  uint64
	name    string
	payload []byte
}

type entry struct {
	id, predecessor ovsdb.UUID
	decisions       []decision
}

func (e *entry) encode() []byte {
	size := 64
	for _, d := range e.decisions {
		size += 48 + len(d.name) + len(d.payload)
	}
	b := append(append(append(make([]byte, 0, size), entryVersion), e.id[:]...), e.predecessor[:]...)
	for _, d := range e.decisions {
		b = binary.AppendUvarint(append(append(b, byte(d.kind)), d.id[:]...), d.number)
		b = append(binary.AppendUvarint(b, uint64(len(d.name))), d.name...)
		b = jsonrpc.AppendInPieces(binary.AppendUvarint(b, uint64(len(d.payload))), d.payload)
	}
	return b
}

var errDamagedEntry = errors.New("the log entry is damaged")

func decodeEntry(b []byte) (e entry, err error) {
	const idSize = len(ovsdb.UUID{})
	if len(b) < 1+2*idSize {
		return e, errDamagedEntry
	}
	if b[0] != entryVersion {
		return e, fmt.Errorf("the log entry has format %d, and this kiln reads format %d", b[0], entryVersion)
	}
	e.id, e.predecessor, b = ovsdb.UUID(b[1:]), ovsdb.UUID(b[1+idSize:]), b[1+2*idSize:]
	for len(b) > idSize {
		d := decision{kind: decisionKind(b[0]), id: ovsdb.UUID(b[1:])}
		var size int
		d.number, size = binary.Uvarint(b[1+idSize:])
		if size <= 0 {
			return e, errDamagedEntry
		}
		name, rest, ok := cutField(b[1+idSize+size:])
		d.name = string(name)
		if ok {
			d.payload, b, ok = cutField(rest)
		}
		if !ok {
			return e, errDamagedEntry
		}
		e.decisions = append(e.decisions, d)
	}
	if len(b) > 0 {
		return e, errDamagedEntry
	}
	return e, nil
}

func cutField(b []byte) (field, rest []byte, ok bool) {
	length, size := binary.Uvarint(b)
	if size <= 0 || length > uint64(len(b)-size) {
		return nil, nil, false
	}
	return b[size:][:length], b[size:][length:], true
}
