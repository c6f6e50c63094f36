package packetin

import (
	"net/netip"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

func frame(t testing.TB, src, dst string, protocol layers.IPProtocol, content ...gopacket.SerializableLayer) []byte {
	c := cause{
		srcMAC: []byte{2, 0, 0, 0, 0, 1}, dstMAC: []byte{2, 0, 0, 0, 0, 2}, src: netip.MustParseAddr(src), dst: netip.MustParseAddr(dst),
	}
	b, err := c.build(protocol, content...)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestAnErrorIsNeverAnsweredWithOne(t *testing.T) {
	for _, ends := range [][2]string{{"10.0.0.1", "10.0.0.2"}, {"fd00::1", "fd00::2"}} {
		syn := frame(t, ends[0], ends[1], layers.IPProtocolTCP, &layers.TCP{SrcPort: 1, DstPort: 2, SYN: true, Seq: 7})
		initiation := frame(t, ends[0], ends[1], layers.IPProtocolSCTP, &layers.SCTP{}, gopacket.Payload{1, 0, 0, 8, 9, 9, 9, 9})
		for name, c := range map[string]struct {
			answer func(cause) ([]byte, error)
			packet []byte
		}{"ICMP": {complain, syn}, "reset": {reset, syn}, "abort": {abort, initiation}} {
			first, err := c.answer(decode(c.packet))
			if err != nil || first == nil {
				t.Fatalf("%s from %s: no answer: %v", name, ends[0], err)
			}
			if second, err := c.answer(decode(first)); second != nil || err != nil {
				t.Errorf("%s from %s: the answer got %x, %v", name, ends[0], second, err)
			}
		}
	}
}
