package openflow

import "encoding/binary"

// PacketIn is a packet that a Controller action sent.
type PacketIn struct {
	Packet   []byte
	Userdata []byte
	// Metadata holds the registers and other pipeline fields that are not zero.
	Metadata Match

	// rest is the message's other properties, which Resume must return.
	rest   []byte
	paused bool
}

const (
	packetProperty       = 0
	metadataProperty     = 6
	userdataProperty     = 7
	continuationProperty = 8
)

func parsePacketIn(b []byte) (p PacketIn, err error) {
	for len(b) >= 4 && err == nil {
		kind := binary.BigEndian.Uint16(b)
		size := int(binary.BigEndian.Uint16(b[2:]))
		if size < 4 || size > len(b) {
			return p, errMalformed
		}
		switch value := b[4:size]; kind {
		case packetProperty:
			p.Packet = value
		case metadataProperty:
			p.Metadata, err = parseTerms(value)
		case userdataProperty:
			p.Userdata = value
		case continuationProperty:
			p.paused = true
		}
		if kind != packetProperty {
			p.rest = appendProperty(p.rest, int(kind), b[4:size])
		}
		b = b[min((size+7)&^7, len(b)):]
	}
	return p, err
}

// Get returns a field of the metadata.
func (p *PacketIn) Get(f Field) (value Value) {
	for _, t := range Match(nil).With(f, Value{}) {
		value = value.Shl(32).Or(p.Metadata.Term(t.Field).Value)
	}
	return value
}

// Send injects a packet, as if from the controller, and runs actions on it.
func (c *Conn) Send(packet []byte, actions Actions) error {
	m := append16(append32(newMessage(packetOut), anything), len(actions), 0)
	m = appendMatch(m, Match(nil).With(InPort, Number(controllerPort)).Key())
	return c.send(append(append(m, actions...), packet...))
}

// Resume lets a paused packet, whose bytes may have been changed, go on.
func (c *Conn) Resume(p PacketIn) error {
	if !p.paused {
		return nil
	}
	return c.send(append(appendProperty(newVendorMessage(resume), packetProperty, p.Packet), p.rest...))
}
