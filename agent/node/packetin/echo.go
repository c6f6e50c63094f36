package packetin

import (
	"context"
	"encoding/binary"
	"math/rand/v2"

	"kiln/datapath/ether"
	of "kiln/datapath/openflow"
)

// EchoType is the Ethernet type of a probe of a tunnel: IEEE's first for local use.
const EchoType = 0x88b5

// The destinations of a probe on its way there and back.
var (
	EchoRequest = ether.MAC{0x02, 'k', 'i', 'l', 'n', 1}
	EchoReply   = ether.MAC{0x02, 'k', 'i', 'l', 'n', 2}
)

const echoID = 8

// Echo sends a frame with a payload of some size, and reports whether it comes back before ctx ends.
func (s *Service) Echo(ctx context.Context, send of.Actions, size int) bool {
	id, heard := rand.Uint64(), make(chan struct{}, 1)
	s.echoes.Put(id, heard, true)
	defer s.echoes.Put(id, nil, false)
	frame := make([]byte, ethernetHeader+max(size, echoID))
	copy(frame, EchoRequest[:])
	copy(frame[len(EchoRequest):], EchoReply[:])
	binary.BigEndian.PutUint16(frame[ethernetHeader-2:], EchoType)
	binary.BigEndian.PutUint64(frame[ethernetHeader:], id)
	s.sender(send)(frame, nil)
	select {
	case <-heard:
		return true
	case <-ctx.Done():
		return false
	}
}

func (s *Service) hearEcho(frame []byte) error {
	if len(frame) < ethernetHeader+echoID {
		return errMalformed
	}
	if heard, ok := s.echoes.get(binary.BigEndian.Uint64(frame[ethernetHeader:])); ok {
		offerTo(heard, struct{}{})
	}
	return nil
}
