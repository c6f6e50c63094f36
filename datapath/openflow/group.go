package openflow

import "encoding/binary"

// GroupID is the number of a group.
type GroupID uint32

// Bucket is one choice of a select group.
type Bucket struct {
	Weight  uint16
	Actions Actions
}

// Group chooses one bucket for each packet. Equal groups compare equal.
type Group struct{ buckets, method string }

// Select returns a group that chooses by a hash of the given fields or, if there
// are none, by the datapath's hash of the connection.
func Select(buckets []Bucket, fields ...Field) Group {
	const weightProperty, netronome, methodProperty = 0, 0x154d, 1
	var list []byte
	for i, bucket := range buckets {
		list = append32(append16(list, 16+len(bucket.Actions), len(bucket.Actions)), uint32(i))
		list = appendProperty(append(list, bucket.Actions...), weightProperty, append16(nil, int(bucket.Weight), 0))
	}
	var name [16]byte
	if copy(name[:], "dp_hash"); len(fields) > 0 {
		copy(name[:], "hash\x00\x00\x00")
	}
	method := binary.BigEndian.AppendUint64(append(append32(nil, netronome, methodProperty, 0), name[:]...), 0)
	for _, f := range fields {
		method = Term{f, Ones(f.Bits()), Ones(f.Bits())}.appendTo(method)
	}
	return Group{string(list), string(appendProperty(nil, experimenter, method))}
}

func putGroup(id GroupID, g Group) message {
	const addOrModify, selectGroup = 0x8000, 1
	return append(append(newGroupMod(addOrModify, selectGroup, id, len(g.buckets)), g.buckets...), g.method...)
}

func deleteGroup(id GroupID) message { return newGroupMod(2, 0, id, 0) }

func newGroupMod(command int, kind byte, id GroupID, bucketBytes int) message {
	m := append32(append(append16(newMessage(groupMod), command), kind, 0), uint32(id))
	return append32(append16(m, bucketBytes, 0), anything)
}
