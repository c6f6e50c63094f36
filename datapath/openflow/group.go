package openflow

import (
	"encoding/binary"
	"strings"
)

// GroupID is the number of a group.
type GroupID uint32

// Bucket is one choice of a select group.
type Bucket struct {
	Weight  uint16
	Actions Actions
}

// Group chooses one bucket for each packet. Equal groups compare equal.
type Group struct{ buckets, method string }

// Spelling returns bytes that are the same for equal groups in every release, from which an id can follow.
func (g Group) Spelling() string { return "{" + g.buckets + " " + g.method + "}" }

// MaxBuckets is about as many as Open vSwitch can list the counters of.
const MaxBuckets = 4000

// Select returns a group that chooses by a hash of the given fields or, if there
// are none, by the datapath's hash of the connection.
func Select(buckets []Bucket, fields ...Field) Group {
	const netronome, methodProperty = 0x154d, 1
	// Beyond this many, Open vSwitch gives up the datapath's hash for one that is blind to UDP's ports.
	const mostHashValues = 256
	if len(fields) == 0 && len(buckets) > mostHashValues {
		fields = []Field{IPv4Src, IPv4Dst, IPv6Src, IPv6Dst, TCPSrc, TCPDst, UDPSrc, UDPDst, SCTPSrc, SCTPDst}
	}
	var list []byte
	for i, bucket := range buckets {
		list = bucket.appendTo(list, uint32(i))
	}
	var name [16]byte
	copy(name[:], "dp_hash")
	if len(fields) > 0 {
		copy(name[:], "hash\x00\x00\x00")
	}
	method := binary.BigEndian.AppendUint64(append(append32(nil, netronome, methodProperty, 0), name[:]...), 0)
	for _, f := range fields {
		method = Term{f, Ones(f.Bits()), Ones(f.Bits())}.appendTo(method)
	}
	return Group{string(list), string(appendProperty(nil, experimenter, method))}
}

func (b Bucket) appendTo(list []byte, id uint32) []byte {
	const weightProperty = 0
	list = append32(append16(list, 16+len(b.Actions), len(b.Actions)), id)
	return appendProperty(append(list, b.Actions...), weightProperty, append16(nil, int(b.Weight), 0))
}

// Parts divides a group of more than MaxBuckets evenly. It returns nil for any other.
func (g Group) Parts() (parts []Group) {
	_, total := g.bucketRuns()
	if total <= MaxBuckets {
		return nil
	}
	count, rest := (total+MaxBuckets-1)/MaxBuckets, g.buckets
	for i := range count {
		size := 0
		for range (i+1)*total/count - i*total/count {
			size += int(rest[size])<<8 | int(rest[size+1])
		}
		parts = append(parts, Group{buckets: rest[:size], method: g.method})
		rest = rest[size:]
	}
	return parts
}

// Among returns the group that stands for g, by choosing one of its Parts.
func (g Group) Among(parts []GroupID) Group {
	// A bucket's number goes into the hash, so with those of the parts' buckets the two choices would be linked.
	const firstID, weight = 1 << 30, 100
	var list []byte
	for i, id := range parts {
		list = Bucket{Weight: weight, Actions: Actions(nil).Group(id)}.appendTo(list, firstID+uint32(i))
	}
	return Group{buckets: string(list), method: g.method}
}

// bucketRuns divides the buckets into runs that each fit into a message, and counts them.
func (g Group) bucketRuns() (runs []string, buckets int) {
	const runSize = 48 << 10
	rest := g.buckets
	for size := 0; size+2 <= len(rest); buckets++ {
		next := int(rest[size])<<8 | int(rest[size+1])
		if size > 0 && size+next > runSize {
			runs = append(runs, rest[:size])
			rest = rest[size:]
			size = 0
		}
		size += max(next, 2)
	}
	return append(runs, rest), buckets
}

const selectGroup = 1

// putGroup makes a group with the first run of its buckets, and appendBuckets adds another.
func putGroup(id GroupID, buckets, method string) message {
	const addOrModify = 0x8000
	return append(newGroupMod(addOrModify, selectGroup, id, buckets, anything), method...)
}

func appendBuckets(id GroupID, buckets string) message {
	const insert, afterLast = 3, 0xfffffffe
	return newGroupMod(insert, selectGroup, id, buckets, afterLast)
}

func deleteGroup(id GroupID) message { return newGroupMod(2, 0, id, "", anything) }

func newGroupMod(command int, kind byte, id GroupID, buckets string, place uint32) message {
	m := append32(append(append16(newMessage(groupMod), command), kind, 0), uint32(id))
	return append(append32(append16(m, len(buckets), 0), place), buckets...)
}

// Format describes the group's buckets.
func (g Group) Format() string {
	const actionsAt = 8
	var text strings.Builder
	text.WriteString("type=select")
	for rest := []byte(g.buckets); len(rest) >= actionsAt; rest = rest[binary.BigEndian.Uint16(rest):] {
		text.WriteString(",bucket=actions=" + Actions(rest[actionsAt:][:binary.BigEndian.Uint16(rest[2:])]).Format())
	}
	return text.String()
}
