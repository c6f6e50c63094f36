package claim

import (
	"net/netip"
	"os"
	"slices"
	"testing"

	"kiln/datapath/ether"
)

func sent(t testing.TB, send func(wire)) []byte {
	from, to, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer from.Close()
	send(wire{tap: to, own: ether.MAC{2, 0, 0, 0, 0, 1}})
	to.Close()
	frame := make([]byte, longestFrame)
	size, _ := from.Read(frame)
	return frame[:size]
}

func TestTermsAreHeardAsTheyWereSent(t *testing.T) {
	for _, count := range []int{1, 2, termsInFrame} {
		var terms []term
		for i := range count {
			ip := netip.AddrFrom4([4]byte{192, 0, 2, byte(i)})
			if i%2 == 1 {
				ip = netip.AddrFrom16([16]byte{0: 0xfd, 15: byte(i)})
			}
			terms = append(terms, term{ip, int64(i + 1)})
		}
		heard := parse(sent(t, func(w wire) { w.sendTerms(terms) })).terms
		if !slices.Equal(heard, terms) {
			t.Errorf("sent %v, heard %v", terms, heard)
		}
	}
}

func FuzzFrame(f *testing.F) {
	ip := netip.MustParseAddr("192.0.2.1")
	f.Add(sent(f, func(w wire) { w.sendTerms([]term{{ip, 1}}) }))
	f.Add(sent(f, func(w wire) { w.announce(ip) }))
	f.Add(sent(f, func(w wire) { w.announce(netip.MustParseAddr("fd00::1")) }))
	f.Fuzz(func(t *testing.T, frame []byte) {
		m := parse(frame)
		if m.asker.BitLen() != m.target.BitLen() || len(m.terms)*termSize > len(frame) {
			t.Errorf("%x is read as %+v", frame, m)
		}
	})
}
